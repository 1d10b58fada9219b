"""Information maximisation, which several methods share."""

from torch import Tensor

from dhd.data.batches.batch import Batch
from dhd_kernels import information_loss


def entropy_and_diversity(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The mean entropy H(p), and the entropy H(p̄) of the mean prediction over the whole batch."""
    entropy, mean = information_loss(logits)
    mean = Batch.average(mean)
    return entropy, -(mean * (mean + 1e-8).log()).sum()


def information_maximisation(logits: Tensor) -> Tensor:
    """H(p) − H(p̄), which is least for confident predictions that use all classes equally."""
    entropy, diversity = entropy_and_diversity(logits)
    return entropy - diversity
