"""What the label-free scores are functions of."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from dhd.drift.domains import Signs


@dataclass(frozen=True)
class Outputs:
    """One network's view of n images.

    `points` [n, d] are their embeddings, or with the small net their features. `features` are what the
    classifier sees.
    """

    points: Tensor
    logits: Tensor
    features: Tensor

    def to(self, device: torch.device) -> "Outputs":
        """The same on `device`."""
        return Outputs(**{name: value.to(device) for name, value in vars(self).items()})

    def __len__(self) -> int:
        return len(self.logits)

    def first(self, count: int) -> "Outputs":
        """Those of the first `count` images, on the CPU."""
        return Outputs(**{name: value[:count].cpu() for name, value in vars(self).items()})

    def among(self, classes: int) -> "Outputs":
        """With a place for each of so many `classes`. The new ones never win."""
        return replace(self, logits=functional.pad(self.logits, (0, classes - self.logits.shape[1]), value=-torch.inf))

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
