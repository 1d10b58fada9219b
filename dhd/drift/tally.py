"""Measuring one domain from running sums, so that a stream can do it too."""

import torch
from torch import Tensor, nn

from dhd.drift.domains import MOST_FOR_PIXELS, QUANTILES, KnownDomains, Signs, distances, joint_score, rank, unit
from dhd.drift.reference import PIXEL_STATISTICS, UNFAMILIAR

# Fewer do not describe a domain.
FEWEST_IMAGES = 50

_FOLDS, _STRANGE_PERCENTILE = 5, 97
# How many images' worth of the whole domain's mean goes into a class's, which steadies a rare class.
_CENTRE_PRIOR, _SIGNAL_PRIOR = 1.0, 2.0
# Smaller differences are noise, even in a domain that has none, as a grey one has no colour.
_LEAST_PIXEL_SPREAD, _LEAST_SIGNAL_SPREADS, _LEAST_STEP = 0.05, (0.1, 0.001), 0.005
_BINS, _LOWEST_SCORE, _HIGHEST_SCORE = 2400, -6.0, 18.0


class DomainTally(nn.Module):
    """`place` learns where the classes lie, and `calibrate` how far from there other images of the domain do.

    With `anchors` [classes, width], each class's direction lies halfway between its images' and its anchor.
    """

    placed: Tensor
    pixels: Tensor
    pixel_products: Tensor
    embeddings: Tensor
    calibrated: Tensor
    signals: Tensor
    signal_squares: Tensor
    histograms: Tensor
    class_drift: Tensor

    def __init__(self, classes: int, width: int, anchors: Tensor | None = None) -> None:
        super().__init__()
        self._anchors = torch.zeros(classes, width) if anchors is None else anchors
        shapes = {
            "placed": (classes, 1),
            "pixels": (classes, PIXEL_STATISTICS),
            "pixel_products": (PIXEL_STATISTICS, PIXEL_STATISTICS),
            "embeddings": (classes, width),
            "calibrated": (classes, 1),
            "signals": (classes, 2),
            "signal_squares": (2,),
            "histograms": (2, _BINS),
            "class_drift": (classes, 3),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def place(self, signs: Signs) -> None:
        """Add images to the classes' means."""
        pixels = signs.pixels.double()
        self.placed += signs.predicted.bincount(minlength=len(self.placed))[:, None]
        self.pixels.index_add_(0, signs.predicted, pixels)
        self.pixel_products += pixels.T @ pixels
        self.embeddings.index_add_(0, signs.predicted, unit(signs.embeddings).double())

    def distances(self, signs: Signs) -> Tensor:
        """[n, 2]: how far the pixels and the embedding lie from what has been placed."""
        return distances(signs, *(part[None] for part in self._places()))[:, 0]

    def calibrate(self, signals: Tensor, predicted: Tensor, usual: Tensor | slice = slice(None)) -> None:
        """Count the `signals` of images that had not been placed. The `usual` ones alone set the scale."""
        raw = signals.double()
        self.calibrated += predicted[usual].bincount(minlength=len(self.calibrated))[:, None]
        self.signals.index_add_(0, predicted[usual], raw[usual])
        self.signal_squares += raw[usual].square().sum(0)
        means, weights = self._standards()
        pixels, embedding = ((raw - means[predicted]) * weights).T
        # Each image is scored against its class's mean without it, as a new image will be.
        counts = self.calibrated[predicted, 0] + _SIGNAL_PRIOR
        pixels = pixels * counts / (counts - 1)
        both = joint_score(pixels, embedding)
        for histogram, scores in zip(self.histograms, (pixels, both), strict=True):
            histogram += scores[usual].clamp(_LOWEST_SCORE, _HIGHEST_SCORE).histc(_BINS, _LOWEST_SCORE, _HIGHEST_SCORE)
        drift = rank(both[:, None], self._quantiles()[1:])[:, 0]
        self.class_drift.index_add_(0, predicted, torch.stack([torch.ones_like(drift), drift, drift > UNFAMILIAR], 1))

    def domain(self) -> KnownDomains:
        """What has been measured. Some images must have been placed, and some calibrated."""
        parts = *self._places(), *self._standards(), self._quantiles(), self.calibrated.sum(), self.class_drift
        return KnownDomains(*(part[None].float() for part in parts))

    def _places(self) -> tuple[Tensor, Tensor, Tensor]:
        means, images = _class_means(self.pixels, self.placed, _CENTRE_PRIOR), self.placed.sum()
        cross = self.pixels.T @ means
        covariance = (self.pixel_products - cross - cross.T + means.T @ (self.placed * means)) / images
        # With few images, chance leaves some directions far too narrow.
        covariance += (covariance.diagonal() * PIXEL_STATISTICS / images + _LEAST_PIXEL_SPREAD**2).diag()
        directions = unit(self.embeddings / (self.placed + _CENTRE_PRIOR) + self._anchors)
        return means.float(), torch.linalg.cholesky(covariance).inverse().float(), directions.float()

    def _standards(self) -> tuple[Tensor, Tensor]:
        """Each signal's mean [classes, 2] and weight. The embedding's mean is the same for all classes."""
        means, images = _class_means(self.signals, self.calibrated, _SIGNAL_PRIOR), self.calibrated.sum()
        means[:, 1] = self.signals[:, 1].sum() / images
        squares = self.signal_squares + (means * (self.calibrated * means - 2 * self.signals)).sum(0)
        return means, (squares / images).maximum(torch.tensor(_LEAST_SIGNAL_SPREADS).square()).rsqrt()

    def _quantiles(self) -> Tensor:
        """[2, 101]: those of the pixel signal, and of the whole score."""
        pixels, both = (_quantiles(histogram) for histogram in self.histograms)
        # Strange pixels make an image unfamiliar, even if chance has put many calibration images above their limit.
        highest = MOST_FOR_PIXELS + _LEAST_STEP * (torch.arange(_STRANGE_PERCENTILE + 1) - _STRANGE_PERCENTILE)
        both[: len(highest)] = both[: len(highest)].minimum(highest)
        return torch.stack([pixels, both])


def measure_domain(
    classes: int,
    signs: Signs,
    held: Signs | None = None,
    *,
    groups: Tensor | None = None,
    anchors: Tensor | None = None,
    usual: Tensor | None = None,
) -> KnownDomains:
    """One domain, calibrated on the `held` images, or else on all of them by cross-fitting.

    Images with the same number in `groups` are near copies, which never vouch for each other. Those that are not
    `usual` may be of no known class: they do not become familiar, though the alarm comes to expect as many.
    """
    count = len(signs.predicted)
    usual = torch.ones(count, dtype=torch.bool) if usual is None else usual

    def placed(rows: Tensor) -> DomainTally:
        tally = DomainTally(classes, signs.embeddings.shape[1], anchors)
        tally.place(signs.rows(rows))
        return tally

    tally = placed(usual)
    if held is not None:
        tally.calibrate(tally.distances(held), held.predicted)
        return tally.domain()
    if groups is None or len(groups.unique()) < _FOLDS:
        groups = usual.cumsum(0)
    folds, signals = groups.unique(return_inverse=True)[1] % _FOLDS, torch.empty(count, 2)
    for fold in folds.unique():
        signals[folds == fold] = placed(usual & (folds != fold)).distances(signs.rows(folds == fold))
    tally.calibrate(signals, signs.predicted, usual)
    return tally.domain()


def _class_means(sums: Tensor, counts: Tensor, prior: float) -> Tensor:
    return (sums + prior * sums.sum(0) / counts.sum()) / (counts + prior)


def _quantiles(histogram: Tensor) -> Tensor:
    """Strictly rising, since a tie would make drift jump on rounding noise."""
    shares = histogram.cumsum(0) / histogram.sum()
    # The ends stop short of 0 and 1, where the trace of a long-faded image would count.
    levels = torch.linspace(0, 1, QUANTILES, dtype=torch.float64).clamp(1e-3, 1 - 1e-3)
    quantiles = _LOWEST_SCORE + (torch.searchsorted(shares, levels) + 0.5) * (_HIGHEST_SCORE - _LOWEST_SCORE) / _BINS
    ramp = _LEAST_STEP * torch.arange(QUANTILES)
    return (quantiles - ramp).cummax(0).values + ramp
