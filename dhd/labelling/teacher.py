"""Class probabilities for a whole target from a few labels, in closed form.

A Gaussian process learns where the label-free opinion m is wrong, and a ridge regression on all images then spreads
its answers:

    f = m + K[:, L] (K[L, L] + N)⁻¹ (Y − m[L]),    q = softmax(τ·(f + λ·H softmax(τ·f)))

A label that the others contradict is given more noise N, so that a slip of the hand moves little.
"""

import torch
from torch import Tensor
from torch.nn import functional

from dhd.labelling.survey import Survey

# The vote's and the classifier's share of a label, each. The rest is left for the labels to decide.
_OPINION = 0.25
_NOISE, _NOISE_IF_CONTRADICTED = 0.2, 6.0
_SHARPNESS, _SPREADING = 10.0, 0.5
_FOLDS = 20


def taught(survey: Survey, places: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Probabilities [n, classes], given the `labels` of the images at `places`. There may be new `classes`."""
    opinion = _OPINION * (survey.vote + survey.logits.softmax(1))
    opinion = functional.pad(opinion, (0, classes - opinion.shape[1]))
    wanted, reach = functional.one_hot(labels, classes).float(), survey.kernel[:, places]
    among, surprise = reach[places], wanted - opinion[places]
    inverse = torch.linalg.inv(among + _NOISE * torch.eye(len(places)))
    left_out = wanted - inverse @ surprise / inverse.diagonal()[:, None]
    contradiction = left_out.amax(1) - (left_out * wanted).sum(1)
    noise = _NOISE + _NOISE_IF_CONTRADICTED * contradiction.square()
    scores = opinion + reach @ torch.linalg.solve(among + noise.diag(), surprise)
    answers = (_SHARPNESS * scores).softmax(1).index_copy(0, places, wanted)
    return (_SHARPNESS * (scores + _SPREADING * survey.smoother @ answers)).softmax(1)


def cross_fitted(survey: Survey, places: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Each labelled image's probabilities from a teacher that saw neither its label nor a near-duplicate's."""
    folds = survey.groups[places].unique(return_inverse=True)[1] % _FOLDS
    probabilities = torch.empty(len(places), classes)
    for fold in folds.unique():
        held = folds == fold
        probabilities[held] = taught(survey, places[~held], labels[~held], classes)[places[held]]
    return probabilities
