"""The domains that a model knows, and how unfamiliar an image is to them."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from dhd.drift.reference import PIXEL_STATISTICS, USUAL_IMAGE, Reference

QUANTILES = 101
# In standard deviations: the most that pixels can count, from how strange on, and how fast that fades below there.
MOST_FOR_PIXELS, _STRANGE, _FADING = 2.5, 3.0, 1.5
# The top of the scale is kept for images beyond every familiar one, so that they too are in order.
_BEYOND = 0.005
# An image that is somewhat like every class is like none of them.
_AGAINST_THE_REST = 0.5


class Signs(NamedTuple):
    """What drift is read from, for n images. `pixels` are their pixel statistics; the rest is from `Outputs`."""

    pixels: Tensor
    embeddings: Tensor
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
        directions: [classes, width], each class's mean embedding at unit length, or zeros if it has no image.
        signal_means: [classes, 2], of the distance of the pixel statistics and of the embedding.
        signal_weights: [2], one over a signal's standard deviation, or 0 once training has made it stale.
        score_quantiles: [2, 101], of the pixel signal alone, and of the score that is in use.
        calibration_images: How many images those quantiles are worth.
        class_drift: [classes, 3]. Of the domain's images that were predicted as each class: their number, the sum of
            their drift, and the number that were unfamiliar.
    """

    pixel_means: Tensor
    pixel_whitening: Tensor
    directions: Tensor
    signal_means: Tensor
    signal_weights: Tensor
    score_quantiles: Tensor
    calibration_images: Tensor
    class_drift: Tensor

    @staticmethod
    def none(classes: int, width: int) -> "KnownDomains":
        """No domain at all, for a model that has seen no image. `width` is that of `Signs.embeddings`."""
        places = (classes, PIXEL_STATISTICS), (PIXEL_STATISTICS, PIXEL_STATISTICS), (classes, width)
        scales = (classes, 2), (2,), (2, QUANTILES), (), (classes, 3)
        return KnownDomains(*(torch.zeros(0, *shape) for shape in (*places, *scales)))

    @property
    def domains(self) -> int:
        """How many there are."""
        return self.calibration_images.shape[0]

    @property
    def by_distance(self) -> Tensor:
        """[domains]: which order images by their distance from the classes. That ends when the backbone moves."""
        return self.signal_weights[:, 1] > 0

    def tensors(self) -> dict[str, Tensor]:
        """The tensors above, by name."""
        return {field.name: getattr(self, field.name) for field in fields(KnownDomains)}

    def drift(self, signs: Signs) -> Tensor:
        """[n]: the share of a domain's images that look more familiar, for the domain in which that is least.

        It is NaN where no domain is known.
        """
        return self.drift_and_signals(signs)[0]

    def drift_and_signals(self, signs: Signs) -> tuple[Tensor, Tensor]:
        """`drift`, and the `standardised` signals behind it."""
        if not self.domains:
            return torch.full_like(signs.pixels[:, 0], torch.nan), signs.pixels[:, :0, None]
        signals = self.standardised(signs)
        scores = torch.where(self.by_distance, joint_score(*signals.unbind(2)), signals[:, :, 0])
        return rank(scores, self.score_quantiles[:, 1]).amin(1), signals

    def standardised(self, signs: Signs) -> Tensor:
        """[n, domains, 2]: by how many standard deviations each signal is stranger than is usual."""
        raw = distances(signs, self.pixel_means, self.pixel_whitening, self.directions)
        return (raw - self.signal_means.transpose(0, 1).index_select(0, signs.predicted)) * self.signal_weights

    def joined(self, other: "KnownDomains") -> Self:
        """With `other`'s domains too."""
        return replace(self, **{name: torch.cat([own, getattr(other, name)]) for name, own in self.tensors().items()})

    def by_pixels_alone(self) -> Self:
        """For a backbone that has moved. The domains' images are gone, so their embeddings cannot be measured again."""
        return replace(
            self,
            signal_weights=self.signal_weights * torch.tensor([1, 0]),
            score_quantiles=self.score_quantiles[:, [0, 0]],
            # By their pixels, all classes are equally familiar.
            class_drift=self.class_drift[:, :, :1] * torch.tensor(USUAL_IMAGE),
        )

    def stricter(self, deviations: Tensor) -> Self:
        """With each signal in use stranger by `deviations` [domains, 2] standard deviations, for every image."""
        change = torch.where(self.signal_weights > 0, deviations / self.signal_weights, 0)
        return replace(self, signal_means=self.signal_means - change[:, None])

    def for_the_alarm(self) -> dict[str, Any]:
        """The fields of a `Reference`, as JSON values."""
        return {name: getattr(self, name).cpu().double().round(decimals=4).tolist() for name in Reference._fields}


def distances(signs: Signs, means: Tensor, whitening: Tensor, directions: Tensor) -> Tensor:
    """[n, domains, 2]: the two signals.

    The first is the log of the Mahalanobis distance of the pixel statistics from the predicted class's. The second is
    minus the embedding's cosine to the nearest class, plus a part of its mean cosine to all of them. That is not scaled
    class by class, since a loose class would then make a home for anything.
    """
    # Sums of products in place of a batched matrix product, which an int8 quantiser would take for the network's own.
    offsets = signs.pixels[:, None] - means.transpose(0, 1).index_select(0, signs.predicted)
    whitened = (offsets[:, :, None] * whitening).sum(3)
    cosines = (unit(signs.embeddings) @ directions.flatten(0, 1).T).reshape(-1, *directions.shape[:2])
    pixels, embedding = ((whitened * whitened).sum(2) + 1).log(), _AGAINST_THE_REST * cosines.mean(2) - cosines.amax(2)
    return torch.stack([pixels, embedding], 2)


def joint_score(pixels: Tensor, embedding: Tensor) -> Tensor:
    """A soft maximum of the two standardised signals, so that one strange signal is enough.

    Usual pixels count for next to nothing, and all strange ones for the same. So on the model's own camera and on any
    other, the images stand in the order of their distance, and those of no known class come last.
    """
    return torch.stack([MOST_FOR_PIXELS + _FADING * (pixels - _STRANGE).clamp(max=0), embedding]).logsumexp(0)


def rank(scores: Tensor, quantiles: Tensor) -> Tensor:
    """`scores` [n, domains] from 0 to 1, by each domain's `quantiles`."""
    lower, upper = quantiles[:, :-1], quantiles[:, 1:]
    share = ((scores[:, :, None] - lower) / (upper - lower)).clamp(0, 1).mean(2)
    excess = (scores - quantiles[:, -1]).relu()
    return (1 - _BEYOND) * share + _BEYOND * excess / (1 + excess)


def unit(rows: Tensor) -> Tensor:
    """Each row at length 1."""
    return rows * ((rows * rows).sum(-1, keepdim=True) + 1e-12).rsqrt()
