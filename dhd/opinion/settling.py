"""A shifted classifier errs on single images more than on whole clusters. So its scores s settle among their company:

    q = softmax(s + centres(q) + regression(q) + crowd · log q̄ + v),    v ← shrink(v + log π − log q̄)

q̄ is the mean of q, so that a common class draws doubtful images, as in EM (Saerens et al., 2002). The biases v are
Sinkhorn's steps, which stop once q̄ is within some slack of the rough shares π. Without shares they are 0.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.witness import mean_of

_LEANING_STEPS = 3


def settle(scores: Tensor, company: Company, constants: Constants, shares: Tensor | None = None) -> Tensor:
    """Probabilities [n, classes] from `scores` of that shape."""
    counts = company.counts
    # One image of each class more keeps every logarithm finite.
    spare = 1 / counts.sum()
    wanted, steps = (torch.zeros(()), 0) if shares is None else ((shares + spare / len(shares)).log(), _LEANING_STEPS)
    biases, evidence = wanted, scores
    for _ in range(constants.rounds + 1):
        for _ in range(steps):
            found = mean_of((evidence + biases).softmax(1), counts) + spare / scores.shape[1]
            biases = functional.softshrink(biases + wanted - found.log(), constants.slack)
        classes = (evidence + biases).softmax(1)
        mean = mean_of(classes, counts)
        evidence = (
            scores
            + constants.centres * company.centres(classes)
            + constants.regression * (mean + company.regression(classes - mean))
            + constants.crowd * (mean + spare).log()
        )
    return classes
