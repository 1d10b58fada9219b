"""Measuring one domain from running sums, so that a stream can do it too."""

import torch
from torch import Tensor, nn

from dhd.diagnostics.drift.domains import SIGNALS, KnownDomains, Signs, score, signals, unit
from dhd.diagnostics.drift.margin_rank import QUANTILES
from dhd.diagnostics.drift.pixel_statistics import PIXEL_STATISTICS

# Fewer do not describe a domain.
FEWEST_IMAGES = 50

# How many images' worth of the whole domain's mean goes into a class's, which steadies a rare class.
_CENTRE_PRIOR, _SIGNAL_PRIOR = 1.0, 2.0
# Smaller differences are noise, even in a domain that has none, as a grey one has no colour.
_LEAST_PIXEL_SPREAD, _LEAST_SIGNAL_SPREAD, _LEAST_STEP = 0.05, 0.1, 0.005
_BINS, _LOWEST_SCORE, _HIGHEST_SCORE = 2400, -6.0, 18.0


class DomainTally(nn.Module):
    """`place` learns where the classes lie, and `calibrate` how far from there other images of the domain do."""

    placed: Tensor
    pixels: Tensor
    pixel_products: Tensor
    embeddings: Tensor
    calibrated: Tensor
    signals: Tensor
    signal_squares: Tensor
    histograms: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        shapes = {
            "placed": (classes, 1),
            "pixels": (classes, PIXEL_STATISTICS),
            "pixel_products": (PIXEL_STATISTICS, PIXEL_STATISTICS),
            "embeddings": (classes, width),
            "calibrated": (classes, 1),
            "signals": (classes, len(SIGNALS)),
            "signal_squares": (len(SIGNALS),),
            "histograms": (len(SIGNALS), _BINS),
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

    def calibrate(self, signs: Signs) -> None:
        """Add images, which must not have been placed yet, to the distribution of the scores."""
        raw = signals(signs, *(part[None] for part in self._places()))[0].double()
        self.calibrated += signs.predicted.bincount(minlength=len(self.calibrated))[:, None]
        self.signals.index_add_(0, signs.predicted, raw)
        self.signal_squares += raw.square().sum(0)
        means, weights = self._standards()
        # Each image is scored against its class's mean without it, as a new image will be.
        counts = self.calibrated[signs.predicted] + _SIGNAL_PRIOR
        standardised = (raw - means[signs.predicted]) * counts / (counts - 1) * weights
        for histogram, used in zip(self.histograms, torch.ones(len(SIGNALS), len(SIGNALS)).tril(), strict=True):
            scores = score(standardised, used > 0).clamp(_LOWEST_SCORE, _HIGHEST_SCORE)
            histogram += scores.histc(_BINS, _LOWEST_SCORE, _HIGHEST_SCORE)

    def domain(self) -> KnownDomains:
        """What has been measured. Some images must have been placed, and some calibrated."""
        quantiles = torch.stack([_quantiles(histogram) for histogram in self.histograms])
        parts = *self._places(), *self._standards(), quantiles, self.calibrated.sum()
        return KnownDomains(*(part[None].float() for part in parts))

    def _places(self) -> tuple[Tensor, Tensor, Tensor]:
        means, images = _class_means(self.pixels, self.placed, _CENTRE_PRIOR), self.placed.sum()
        cross = self.pixels.T @ means
        covariance = (self.pixel_products - cross - cross.T + means.T @ (self.placed * means)) / images
        # With few images, chance leaves some directions far too narrow.
        covariance += (covariance.diagonal() * PIXEL_STATISTICS / images + _LEAST_PIXEL_SPREAD**2).diag()
        directions = unit(_class_means(self.embeddings, self.placed, _CENTRE_PRIOR))
        return means.float(), torch.linalg.cholesky(covariance).inverse().float(), directions.float()

    def _standards(self) -> tuple[Tensor, Tensor]:
        means = _class_means(self.signals, self.calibrated, _SIGNAL_PRIOR)
        squares = self.signal_squares + (means * (self.calibrated * means - 2 * self.signals)).sum(0)
        return means, (squares / self.calibrated.sum()).clamp(min=_LEAST_SIGNAL_SPREAD**2).rsqrt()


def measure_domain(classes: int, signs: Signs, held: Signs | None = None) -> KnownDomains:
    """One domain, calibrated on the `held` images, or else on every third of the others."""
    if held is None:
        third = torch.arange(len(signs.predicted)) % 3 == 1
        signs, held = signs.rows(~third), signs.rows(third)
    tally = DomainTally(classes, signs.embeddings.shape[1])
    tally.place(signs)
    tally.calibrate(held)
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
