"""A strong student's second opinion on its teacher's labels.

A teacher errs on single images more than on whole clusters. So each image's answer is joined by what a ridge regression
makes of all the other images' answers, and that opinion is put to the vote among the student's embeddings.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dhd.model.profile import ClassStatistics
from dhd.opinion.vote import vote
from dhd.scores.outputs import Outputs

# The vote whitens, and would drown the classes in the noise of any further directions.
_DIRECTIONS = 384
_RIDGE = 3.0
# No class is ruled out, however sure the teacher is.
_LEAST_PROBABILITY = 0.002
_OWN_WEIGHT, _OTHERS_WEIGHT = 0.5, 10.0


@torch.no_grad()
def corrected_labels(embeddings: Tensor, emphasis: Tensor, probabilities: Tensor) -> Tensor:
    """Better probabilities [n, classes] than the teacher's, for images with these `embeddings` in a random order."""
    classes = probabilities.shape[1]
    rows = ClassStatistics.measure(embeddings, probabilities.argmax(1), classes).standardiser(emphasis)(embeddings)
    directions, spreads, _ = torch.svd_lowrank(rows, min(_DIRECTIONS, *rows.shape), niter=1)
    points = directions * spreads
    own, others = (probabilities + _LEAST_PROBABILITY).log(), left_out_ridge(normalize(points), probabilities)
    logits = _OWN_WEIGHT * own + _OTHERS_WEIGHT * others
    # With no source, every class's landmark is the mean. The less the classes stand apart from it, the less they look
    # like clusters, and the more the vote leaves the opinion as it is.
    landmarks = points.new_zeros(classes, points.shape[1])
    return vote(Outputs(points, landmarks, logits, torch.zeros(len(points)), points)).probabilities


def left_out_ridge(rows: Tensor, values: Tensor) -> Tensor:
    """Each row's `values`, as a ridge regression on all the other rows predicts them around their mean."""
    mean = values.mean(0)
    solved = torch.linalg.solve(rows.T @ rows + _RIDGE * torch.eye(rows.shape[1]), rows.T).T
    leverage = (solved * rows).sum(1, keepdim=True)
    return mean + (solved @ (rows.T @ (values - mean)) - leverage * (values - mean)) / (1 - leverage)
