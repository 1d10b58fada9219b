"""The domains that a model knows, and how unfamiliar an image is to them. docs/drift.md has the formulas."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from dhd.diagnostics.drift.margin_rank import QUANTILES
from dhd.diagnostics.drift.pixel_statistics import PIXEL_STATISTICS

# From the one that no training changes to the one that every training does.
SIGNALS = ("pixels", "embedding", "margin")
# The top of the scale is kept for images beyond every familiar one, so that they too are in order.
_BEYOND = 0.005
_UNUSED = -30.0


class Signs(NamedTuple):
    """What drift is read from, for n images. `pixels` are their pixel statistics; the rest is from `Outputs`."""

    pixels: Tensor
    embeddings: Tensor
    margins: Tensor
    predicted: Tensor

    def rows(self, chosen: Tensor | slice) -> "Signs":
        """Those of some of the images."""
        return Signs(*(part[chosen] for part in self))


@dataclass(frozen=True)
class KnownDomains:
    """Each tensor has one entry for each domain: the source, and then the targets that became familiar.

    Attributes:
        pixel_means: [classes, 14]
        pixel_whitening: [14, 14], which gives the pixel statistics within a class unit covariance.
        directions: [classes, width], each class's mean embedding at unit length.
        signal_means: [classes, 3]
        signal_weights: [3], one over a signal's standard deviation, or 0 once training has made it stale.
        score_quantiles: [3, 101], of the score made of the first signal, the first two, and all three.
        calibration_images: How many images those quantiles are worth.
    """

    pixel_means: Tensor
    pixel_whitening: Tensor
    directions: Tensor
    signal_means: Tensor
    signal_weights: Tensor
    score_quantiles: Tensor
    calibration_images: Tensor

    @staticmethod
    def none(classes: int, width: int) -> "KnownDomains":
        """No domain at all, for a model that has seen no image. `width` is that of `Signs.embeddings`."""
        pixels, signals = PIXEL_STATISTICS, len(SIGNALS)
        shapes = (classes, pixels), (pixels, pixels), (classes, width), (classes, signals), (signals,)
        return KnownDomains(*(torch.zeros(0, *shape) for shape in (*shapes, (signals, QUANTILES), ())))

    @property
    def domains(self) -> int:
        """How many there are."""
        return len(self.calibration_images)

    def tensors(self) -> dict[str, Tensor]:
        """The tensors above, by name."""
        return {field.name: getattr(self, field.name) for field in fields(KnownDomains)}

    def drift(self, signs: Signs) -> Tensor:
        """[n]: the share of a domain's images that look more familiar, for the domain in which that is least.

        It is NaN where no domain is known.
        """
        if not self.domains:
            return torch.full_like(signs.margins, torch.nan)
        scores = score(self.standardised(signs), self.signal_weights[:, None] > 0)[:, :, None]
        quantiles = self.score_quantiles[:, -1:]
        lower, upper = quantiles[:, :, :-1], quantiles[:, :, 1:]
        share = ((scores - lower) / (upper - lower)).clamp(0, 1).mean(2)
        excess = (scores - quantiles[:, :, -1:]).relu()[:, :, 0]
        return ((1 - _BEYOND) * share + _BEYOND * excess / (1 + excess)).amin(0)

    def standardised(self, signs: Signs) -> Tensor:
        """[domains, n, 3]: by how many standard deviations each signal is stranger than is usual for the class."""
        raw = signals(signs, self.pixel_means, self.pixel_whitening, self.directions)
        return (raw - self.signal_means.index_select(1, signs.predicted)) * self.signal_weights[:, None]

    def joined(self, other: "KnownDomains") -> Self:
        """With `other`'s domains too."""
        return replace(self, **{name: torch.cat([own, getattr(other, name)]) for name, own in self.tensors().items()})

    def after_training(self, backbone_moved: bool) -> Self:
        """Without the signals that new weights make stale: the margin, and the embedding if the `backbone_moved`.

        The domains' images are gone, so those signals cannot be measured on them again.
        """
        kept = 1 if backbone_moved else 2
        order = torch.arange(len(SIGNALS))
        quantiles = self.score_quantiles[:, order.clamp(max=kept - 1)]
        return replace(self, signal_weights=self.signal_weights * (order < kept), score_quantiles=quantiles)

    def stricter(self, deviations: Tensor) -> Self:
        """With each signal in use stranger by `deviations` [domains, 3] standard deviations, for every image."""
        change = torch.where(self.signal_weights > 0, deviations / self.signal_weights, 0)
        return replace(self, signal_means=self.signal_means - change[:, None])


def signals(signs: Signs, pixel_means: Tensor, pixel_whitening: Tensor, directions: Tensor) -> Tensor:
    """[domains, n, 3], higher for stranger images: two log distances from the predicted class, and minus the margin."""
    # Sums of products in place of matrix products, which an int8 quantiser would take for the network's own.
    offsets = signs.pixels - pixel_means.index_select(1, signs.predicted)
    whitened = (offsets[:, :, None] * pixel_whitening[:, None]).sum(3)
    pixels = ((whitened * whitened).sum(2) + 1).log()
    cosines = (unit(signs.embeddings) * directions.index_select(1, signs.predicted)).sum(2)
    return torch.stack([pixels, (1.01 - cosines).log(), -signs.margins.expand_as(pixels)], 2)


def score(standardised: Tensor, used: Tensor) -> Tensor:
    """A soft maximum of the `used` signals, so that a confident network cannot outweigh strange pixels."""
    return torch.where(used, standardised, _UNUSED).logsumexp(-1)


def unit(rows: Tensor) -> Tensor:
    """Each row at length 1."""
    return rows * ((rows * rows).sum(-1, keepdim=True) + 1e-12).rsqrt()
