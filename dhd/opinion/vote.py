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

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from dhd.scores.class_bias import class_bias, dominance
from dhd.scores.class_shares import skew
from dhd.scores.displacement import Displacement, SourceLayout, displacement, ramp
from dhd.scores.earlier import EarlierImages
from dhd.scores.outputs import Outputs
from dhd.scores.shift import shift

_ROUNDS = 20
_NEIGHBOURS = 8
_CENTRE_WEIGHT, _LAST_WORD = 18.0, 10.0
# Among the outputs of a ReLU.
_CLASSIFIER_WEIGHT, _NEIGHBOUR_WEIGHT, _CLEAR_SHIFT = 0.18, 3.0, 0.15
# Among standardised embeddings.
_CENTRED_CLASSIFIER_WEIGHT, _CENTRED_NEIGHBOUR_WEIGHT, _CLEAR_DISPLACEMENT = 0.1, 1.5, 0.02
_FEW_IMAGES, _FEW_A_CLASS, _LOOSE_CLASSES = 100, 20, 0.1
# A wider embedding would be whitened harder, until its classes were gone.
_WHITENED_WIDTH = 384
# A stream's batch is too small to be whitened as hard.
_WHITENED_ON_A_STREAM = 64
_SHARE_WEIGHT_IF_BALANCED, _SHARE_WEIGHT_IF_SKEWED = -0.7, 2.0
# The first rounds are softened, so that a cluster can change its class as a whole.
_FIRST_SHARPNESS, _SHARPENING = 0.3, 0.05
# How many images a source class's centre, and the prior on each class's count, stand for.
_LANDMARK_IMAGES, _PRIOR_IMAGES = 5.0, 3.0
# Neighbours are sought within blocks of this many images, which keeps the time linear.
_BLOCK = 4096
_MAX_WIDTH = 2048
_NONE = torch.zeros(1)


@dataclass(frozen=True)
class Vote:
    """Class `probabilities` [n, classes], from the classifier's `logits` with any `displacement` undone."""

    probabilities: Tensor
    logits: Tensor
    displacement: Displacement | None = None


@torch.no_grad()
def vote(*spaces: Outputs, caution: float = 0.0, earlier: EarlierImages | None = None) -> Vote:
    """From the first's logits, which count more by `caution`, and from where the images lie in all `spaces`.

    A stream gives its `earlier` images, which the batch then joins.
    """
    if earlier is not None:
        return _on_a_stream(spaces[0].points, spaces[0].landmarks, spaces[0].logits, 0.0, earlier)
    whitened = zip(*(_whiten(space.points, space.landmarks) for space in spaces), strict=True)
    vectors, landmarks = (functional.normalize(torch.cat(parts, 1)) for parts in whitened)
    logits, (count, classes) = spaces[0].logits, spaces[0].logits.shape
    at_home = max(0.0, 1 - shift(spaces[0]) / _CLEAR_SHIFT)
    trust = _CLASSIFIER_WEIGHT + classes / count + _sureness(logits) + _LAST_WORD * at_home**2 + caution
    return _settle(vectors, landmarks, logits, trust, _NEIGHBOUR_WEIGHT)


@torch.no_grad()
def centred_vote(
    embeddings: Tensor, classify: Callable[[Tensor], Tensor], source: SourceLayout, earlier: EarlierImages | None = None
) -> Vote:
    """For standardised `embeddings`, which are first moved back to the source."""
    moved = displacement(embeddings, classify(embeddings), source)
    embeddings = embeddings - moved.offset
    logits = classify(embeddings)
    # Clusters say little at home, where even the source's classes form none, and where the domain shows far more
    # than the class does.
    trust = _LAST_WORD * (1 - ramp(moved.size, 0, _CLEAR_DISPLACEMENT)) ** 2
    trust += (_LOOSE_CLASSES / source.separation) ** 2 + _LAST_WORD * moved.far**4
    if earlier is not None:
        return replace(_on_a_stream(embeddings, source.means, logits, trust, earlier), displacement=moved)
    count, classes = logits.shape
    company = _CENTRED_NEIGHBOUR_WEIGHT * count / (count + _FEW_A_CLASS * classes)
    space = _whiten(embeddings, source.means, _WHITENED_WIDTH)
    return replace(_settle(*space, logits, trust + _usual_trust(logits, count), company), displacement=moved)


@torch.no_grad()
def sourceless_vote(embeddings: Tensor, logits: Tensor, earlier: EarlierImages | None = None) -> Vote:
    """Where nothing says how the source lay, the predicted classes' own means take the place of its landmarks."""
    (count, classes), logits = logits.shape, logits - class_bias(logits)
    # A stream's batches have to share one space, and a ReLU's zeros have to stay zeros.
    if earlier is None and embeddings.min() < 0:
        embeddings = (embeddings - embeddings.mean(0)) / embeddings.std(0, correction=0).clamp(min=1e-12)
    members = functional.one_hot(logits.argmax(1), classes).float()
    centre = embeddings.mean(0)
    landmarks = (members.T @ embeddings + centre) / (members.sum(0)[:, None] + 1)
    within = float((embeddings - members @ landmarks).square().sum())
    between = float((members @ landmarks - centre).square().sum())
    # Clusters say little where the classes form none.
    trust = min(_LAST_WORD, (_LOOSE_CLASSES * within / max(between, 1e-12)) ** 2)
    if earlier is not None:
        # Only the earlier images that were summed have left anything to vote with.
        trust += _usual_trust(logits, count + float(earlier.counts.sum()))
        voted = _on_a_stream(embeddings, landmarks, logits, trust, earlier)
    else:
        company = _CENTRED_NEIGHBOUR_WEIGHT * count / (count + _FEW_A_CLASS * classes)
        space = _whiten(embeddings, landmarks, _WHITENED_WIDTH)
        voted = _settle(*space, logits, trust + _usual_trust(logits, count), company)
    # Beside one class that has most images, the others' clusters may be no more than the classifier's mistakes.
    return Vote(voted.probabilities.lerp(logits.softmax(1), dominance(logits)), logits)


def _on_a_stream(rows: Tensor, landmarks: Tensor, logits: Tensor, trust: float, earlier: EarlierImages) -> Vote:
    """The earlier images' class means take the place of neighbours, of which a batch has too few."""
    space = _whiten(rows, earlier.means(landmarks, _LANDMARK_IMAGES), _WHITENED_ON_A_STREAM)
    trust += _usual_trust(logits, len(rows) + float(earlier.images))
    voted = _settle(*space, logits, trust, 0.0, earlier.counts.cpu())
    earlier.add(rows, voted.probabilities.argmax(1))
    return voted


def _settle(
    vectors: Tensor, landmarks: Tensor, logits: Tensor, trust: float, neighbour_weight: float, earlier: Tensor = _NONE
) -> Vote:
    """The `landmarks` stand for the `earlier` images of each class too."""
    neighbours, mutual = _neighbours(vectors)

    def around(values: Tensor) -> Tensor:
        return functional.embedding_bag(neighbours, values, mode="sum", per_sample_weights=mutual / _NEIGHBOURS)

    vectors = functional.normalize(vectors + around(vectors)) if neighbour_weight else vectors
    skewed = skew(logits.argmax(1), logits.shape[1])
    votes, opinion = logits.softmax(1), (trust + skewed) * logits.log_softmax(1)
    share_weight = (1 - skewed) * _SHARE_WEIGHT_IF_BALANCED + skewed * _SHARE_WEIGHT_IF_SKEWED
    for done in range(_ROUNDS):
        centres = functional.normalize(votes.T @ vectors + (_LANDMARK_IMAGES + earlier[:, None]) * landmarks)
        shares = share_weight * (votes.sum(0) + _PRIOR_IMAGES + (1 - skewed) * earlier).log()
        company = _CENTRE_WEIGHT * vectors @ centres.T + neighbour_weight * around(votes)
        sharpness = min(1, _FIRST_SHARPNESS + skewed + _SHARPENING * done)
        votes = (sharpness * (opinion + company + shares)).softmax(1)
    return Vote(votes, logits)


def _usual_trust(logits: Tensor, images: float) -> float:
    """Among a pretrained backbone's embeddings. Few `images` make no clusters."""
    return _CENTRED_CLASSIFIER_WEIGHT + (logits.shape[1] + _FEW_IMAGES) / images + 2 * _sureness(logits)


def _sureness(logits: Tensor) -> float:
    """From 0.01, up to 2 for a classifier that has no doubts."""
    return 0.01 / (1.005 - float(logits.softmax(1).amax(1).mean()))


def _whiten(vectors: Tensor, landmarks: Tensor, strength: int = _MAX_WIDTH) -> tuple[Tensor, Tensor]:
    """Unit vectors in which the few strongest directions, often the domain's, no longer dominate."""
    rows = torch.cat([vectors, landmarks])
    if rows.shape[1] > _MAX_WIDTH:
        rows = functional.adaptive_avg_pool1d(rows, _MAX_WIDTH)
    if rows.min() >= 0:
        # What comes out of a ReLU is mostly near zero with a few spikes, which would decide every distance.
        rows = rows.sqrt()
    count, width = len(vectors), rows.shape[1]
    rows = functional.normalize(rows - rows[count:].mean(0))
    if len(rows) < width:  # Their coordinates in their own span are fewer, and as good.
        rows = torch.linalg.qr(rows.T, mode="r").R.T
    scatter = rows[:count].T @ rows[:count] + _LANDMARK_IMAGES * rows[count:].T @ rows[count:]
    shrunk = scatter / (scatter.trace() / min(width, strength)).clamp(min=1e-12) + torch.eye(len(scatter))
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
