"""The information maximisation score (Shi and Sha, ICML 2012). Higher is more confident and more balanced."""

from torch import Tensor
from torch.special import entr


def im_score(probabilities: Tensor) -> float:
    """The entropy of the mean row less the mean entropy of the rows, in nats."""
    return float(entr(probabilities.mean(0)).sum() - entr(probabilities).sum(1).mean())
