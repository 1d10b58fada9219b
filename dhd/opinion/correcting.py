"""What a few labels Y at the places L make of some first guesses g, in closed form.

The labels weigh the guesses, and a Gaussian process with the kernel K = cosine + constant learns what is left:

    m = Σ wₖ gₖ,    f = m + K[:, L] (K[L, L] + N)⁻¹ (Y − m[L])

A label that the others contradict is given more noise N, so that a slip of the hand moves little. But they cannot
speak against a class that they lack, so the only label of a rare or new class counts in full.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dhd.opinion.constants import Constants


class Labels(NamedTuple):
    """The class `indices` of the images at `places`, among so many `classes`. Those may be more than a witness has."""

    places: Tensor
    indices: Tensor
    classes: int

    def only(self, chosen: Tensor) -> "Labels":
        """Some of them."""
        return Labels(self.places[chosen], self.indices[chosen], self.classes)


def corrected(guesses: Tensor, directions: Tensor, labels: Labels, constants: Constants) -> Tensor:
    """Scores [n, classes] from the `guesses`' probabilities [k, n, classes]."""
    places, noise = labels.places, constants.noise
    guesses = functional.pad(guesses, (0, labels.classes - guesses.shape[2])) - 1 / labels.classes
    wanted = functional.one_hot(labels.indices, labels.classes) - 1 / labels.classes
    reach = directions @ directions[places].T + constants.common
    inverse = torch.linalg.inv(reach[places] + noise * torch.eye(len(places)))

    # Generalised least squares, drawn towards equal weights.
    seen = guesses[:, places]
    told = (inverse @ seen).flatten(1)
    products = told @ seen.flatten(1).T + constants.firmness * torch.eye(len(guesses))
    weights = torch.linalg.solve(products, told @ wanted.flatten() + constants.firmness * constants.guess).relu()
    mean = torch.tensordot(weights, guesses, 1)

    surprise = wanted - mean[places]
    left_out = wanted - inverse @ surprise / inverse.diagonal()[:, None]
    contradiction = left_out.amax(1) - left_out.gather(1, labels.indices[:, None])[:, 0]
    contradiction *= 1 - 1 / labels.indices.bincount()[labels.indices]
    noises = (noise + contradiction.square()).diag()
    return constants.sharpness * (mean + reach @ torch.linalg.solve(reach[places] + noises, surprise))
