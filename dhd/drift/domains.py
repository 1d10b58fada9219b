"""The domains that a model knows, and how unfamiliar an image is to them."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from dhd.drift.pixel_statistics import PIXEL_STATISTICS
from dhd.drift.scale import BEYOND, USUAL_IMAGE, limited

QUANTILES = 101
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
        if not self.domains:
            return torch.full_like(signs.pixels[:, 0], torch.nan)
        pixels, embedding = self.standardised(signs).unbind(2)
        scores = torch.where(self.by_distance[:, None], joint_score(pixels, embedding), pixels)
        return rank(scores, self.score_quantiles[:, 1]).amin(0)

    def standardised(self, signs: Signs) -> Tensor:
        """[domains, n, 2]: by how many standard deviations each signal is stranger than is usual."""
        pixels = pixel_distance(signs, self.pixel_means, self.pixel_whitening)
        raw = torch.stack([pixels, class_distance(signs.embeddings, self.directions)], 2)
        return (raw - self.signal_means.index_select(1, signs.predicted)) * self.signal_weights[:, None]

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
        """The fields of a `reference.Domains`, as JSON values."""
        parts = {
            "pixel_means": self.pixel_means,
            "pixel_whitening": self.pixel_whitening,
            "usual_distance": self.signal_means[:, :, 0],
            "distance_weight": self.signal_weights[:, 0],
            "score_quantiles": self.score_quantiles[:, -1],
            "calibration_images": self.calibration_images,
            "class_drift": self.class_drift,
            "limited": self.by_distance,
        }
        return {name: part.cpu().double().round(decimals=4).tolist() for name, part in parts.items()}


def pixel_distance(signs: Signs, means: Tensor, whitening: Tensor) -> Tensor:
    """[domains, n]: the log of the Mahalanobis distance of the pixel statistics from the predicted class's."""
    # Sums of products in place of a batched matrix product, which an int8 quantiser would take for the network's own.
    offsets = signs.pixels - means.index_select(1, signs.predicted)
    whitened = (offsets[:, :, None] * whitening[:, None]).sum(3)
    return ((whitened * whitened).sum(2) + 1).log()


def class_distance(embeddings: Tensor, directions: Tensor) -> Tensor:
    """[domains, n]: minus the cosine to the nearest class, plus a part of the mean cosine to all of them.

    It is not scaled class by class, since a loose class would then make a home for anything.
    """
    cosines = (unit(embeddings) @ directions.flatten(0, 1).T).reshape(-1, *directions.shape[:2])
    return (_AGAINST_THE_REST * cosines.mean(2) - cosines.amax(2)).T


def joint_score(pixels: Tensor, embedding: Tensor) -> Tensor:
    """A soft maximum of the two standardised signals, so that one strange signal is enough."""
    return torch.stack([limited(pixels), embedding]).logsumexp(0)


def rank(scores: Tensor, quantiles: Tensor) -> Tensor:
    """`scores` [domains, n] from 0 to 1, by each domain's `quantiles`."""
    lower, upper = quantiles[:, None, :-1], quantiles[:, None, 1:]
    share = ((scores[:, :, None] - lower) / (upper - lower)).clamp(0, 1).mean(2)
    excess = (scores - quantiles[:, -1:]).relu()
    return (1 - BEYOND) * share + BEYOND * excess / (1 + excess)


def unit(rows: Tensor) -> Tensor:
    """Each row at length 1."""
    return rows * ((rows * rows).sum(-1, keepdim=True) + 1e-12).rsqrt()
