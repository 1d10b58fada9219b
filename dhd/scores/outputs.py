"""What the label-free scores are functions of."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.drift.domains import Signs


@dataclass(frozen=True)
class Outputs:
    """One network's view of n images.

    `points` [n, d] are their embeddings, or with the small net their features, and `landmarks` [classes, d] are the
    source's class means in that space. `margins` [n] are the source head's. `features` are what the classifier sees.
    """

    points: Tensor
    landmarks: Tensor
    logits: Tensor
    margins: Tensor
    features: Tensor

    def to(self, device: torch.device) -> "Outputs":
        """The same on `device`."""
        return Outputs(**{name: value.to(device) for name, value in vars(self).items()})

    def signs(self, looks: Tensor) -> Signs:
        """What drift is read from, given the images' pixel statistics as `looks`."""
        return Signs(looks, self.points, self.predicted)

    @property
    def predicted(self) -> Tensor:
        """Each image's most probable class."""
        return self.logits.argmax(1)

    @property
    def confidence(self) -> Tensor:
        """The probability of that class."""
        return self.logits.softmax(1).amax(1)
