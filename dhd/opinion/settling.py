"""A shifted classifier errs on single images more than on whole clusters. So its scores s settle among their company:

    q = softmax(s + r · (centres(q) + regression(q) + crowd · log q̄ − b(q)) + v),    v ← shrink(v + log π − log q̄)

The classifier's bias b is the mean of s with each class counting alike, so a class is no bias for being common.
q̄ is the mean of q, so that a common class draws doubtful images, as in EM (Saerens et al., 2002). The company cannot
speak for a class that it lacks, so r = m / (m + few), where m other images are in the class that s prefers. The biases
v are Sinkhorn's steps, which stop once q̄ is within some slack of the rough shares π. Without shares they are 0.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.witness import mean_of

_LEANING_STEPS = 3
_TINY = 1e-12


def settle(
    scores: Tensor, company: Company, constants: Constants, shares: Tensor | None = None, unbiasing: float = 1.0
) -> Tensor:
    """Probabilities [n, classes] from `scores` of that shape, less the part `unbiasing` of their bias."""
    counts, preferred = company.counts, scores.argmax(1, keepdim=True)
    # One image of each class more keeps every logarithm finite.
    spare = 1 / counts.sum()
    wanted, steps = (torch.zeros(()), 0) if shares is None else ((shares + spare / len(shares)).log(), _LEANING_STEPS)
    biases, evidence = wanted, scores - unbiasing * constants.first_bias * mean_of(scores, counts)
    for _ in range(constants.rounds + 1):
        for _ in range(steps):
            found = mean_of((evidence + biases).softmax(1), counts) + spare / scores.shape[1]
            biases = functional.softshrink(biases + wanted - found.log(), constants.slack)
        classes = (evidence + biases).softmax(1)
        mean = mean_of(classes, counts)
        others = (mean[preferred] / spare - classes.gather(1, preferred)).relu()
        said = (
            constants.centres * company.centres(classes)
            + constants.regression * (mean + company.regression(classes - mean))
            + constants.crowd * (mean + spare).log()
            - unbiasing * mean_of(scores, counts * classes @ (1 / (mean + spare))[:, None])
        )
        evidence = scores + said * (others + _TINY) / (others + constants.few + _TINY)
    return classes
