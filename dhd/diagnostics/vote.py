"""A second opinion on each target image, from the company it keeps.

A shifted classifier errs on single images more than on whole clusters. So each image's class is put
to a vote among the classifier, the nearest class centres and the image's mutual nearest neighbours,
and the centres and neighbours are updated until they settle:

    q_i = softmax(a·log p_i + τ·cos(x_i, centre) + λ·Σ_neighbours q_j / k + η·log(count + 3))

The centres follow SHOT (Liang et al., 2020) and the neighbours NRC (Yang et al., 2021). The last term
holds the estimated class shares. On a skewed target η is positive, as in EM (Saerens et al., 2002),
and a is larger, so that absent classes cannot claim a part of a present one. On a target that looks
balanced η is a little negative, so that no class swallows another.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dhd.diagnostics.class_shares import skew
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.shift import shift

_ROUNDS = 20
_NEIGHBOURS = 8
_CLASSIFIER_WEIGHT, _CENTRE_WEIGHT, _NEIGHBOUR_WEIGHT = 0.18, 18.0, 3.0
_UNSHIFTED_WEIGHT, _CLEAR_SHIFT = 10.0, 0.15
_SHARE_WEIGHT_IF_BALANCED, _SHARE_WEIGHT_IF_SKEWED = -0.7, 2.0
# The first rounds are softened, so that a cluster can change its class as a whole.
_FIRST_SHARPNESS, _SHARPENING = 0.3, 0.05
# How many images a source class's centre, and the prior on each class's count, stand for.
_LANDMARK_IMAGES, _PRIOR_IMAGES = 5.0, 3.0
# Neighbours are sought within blocks of this many images, which keeps the time linear.
_BLOCK = 4096
_MAX_WIDTH = 2048


@torch.no_grad()
def vote(*spaces: Outputs) -> Tensor:
    """Class probabilities [n, classes] from the first's logits, and from where the images lie in all `spaces`."""
    logits = spaces[0].logits
    whitened = zip(*map(_whiten, spaces), strict=True)
    vectors, landmarks = (functional.normalize(torch.cat(parts, 1)) for parts in whitened)
    neighbours, mutual = _neighbours(vectors)

    def around(values: Tensor) -> Tensor:
        return functional.embedding_bag(neighbours, values, mode="sum", per_sample_weights=mutual / _NEIGHBOURS)

    vectors = functional.normalize(vectors + around(vectors))
    skewed = skew(logits.argmax(1), logits.shape[1])
    votes = logits.softmax(1)
    opinion = (_trust(spaces[0]) + skewed) * logits.log_softmax(1)
    share_weight = (1 - skewed) * _SHARE_WEIGHT_IF_BALANCED + skewed * _SHARE_WEIGHT_IF_SKEWED
    for done in range(_ROUNDS):
        centres = functional.normalize(votes.T @ vectors + _LANDMARK_IMAGES * landmarks)
        shares = share_weight * (votes.sum(0) + _PRIOR_IMAGES).log()
        company = _CENTRE_WEIGHT * vectors @ centres.T + _NEIGHBOUR_WEIGHT * around(votes)
        sharpness = min(1, _FIRST_SHARPNESS + skewed + _SHARPENING * done)
        votes = (sharpness * (opinion + company + shares)).softmax(1)
    return votes


def _trust(outputs: Outputs) -> float:
    """The classifier's weight. It has the last word on small clusters, without doubts, and in its own domain."""
    count, classes = outputs.logits.shape
    sureness = 0.01 / (1.005 - float(outputs.confidence.mean()))
    at_home = max(0.0, 1 - shift(outputs) / _CLEAR_SHIFT)
    return _CLASSIFIER_WEIGHT + classes / count + sureness + _UNSHIFTED_WEIGHT * at_home**2


def _whiten(space: Outputs) -> tuple[Tensor, Tensor]:
    """Unit vectors in which the few strongest directions, often the domain's, no longer dominate."""
    rows = torch.cat([space.points, space.landmarks])
    if rows.shape[1] > _MAX_WIDTH:
        rows = functional.adaptive_avg_pool1d(rows, _MAX_WIDTH)
    if rows.min() >= 0:
        # What comes out of a ReLU is mostly near zero with a few spikes, which would decide every distance.
        rows = rows.sqrt()
    count, width = len(space.points), rows.shape[1]
    rows = functional.normalize(rows - rows[count:].mean(0))
    scatter = rows[:count].T @ rows[:count] + _LANDMARK_IMAGES * rows[count:].T @ rows[count:]
    shrunk = scatter / scatter.diagonal().mean().clamp(min=1e-12) + torch.eye(width)
    rows = torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk).T, rows, upper=True, left=False)
    rows = functional.normalize(rows)
    return rows[:count], rows[count:]


def _neighbours(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Each vector's nearest others, and 1 for those that count it among theirs.

    A rare class's nearest neighbours belong to a common one, but they do not return the favour.
    """
    found = []
    blocks = torch.arange(len(vectors)).tensor_split(-(-len(vectors) // _BLOCK))
    for block in blocks:
        similarity = (vectors[block] @ vectors[block].T).fill_diagonal_(-2)
        found.append(block[similarity.topk(max(1, min(_NEIGHBOURS, len(block) - 1))).indices])
    neighbours = torch.cat(found)
    own = torch.arange(len(vectors))[:, None, None]
    return neighbours, (neighbours[neighbours] == own).any(2).float()
