"""Making the source familiar to a new model, and a target once the model has been adapted to it."""

from dataclasses import replace
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from dhd.diagnostics.drift.domains import KnownDomains, Signs
from dhd.diagnostics.drift.tally import FEWEST_IMAGES, DomainTally, measure_domain

Known = TypeVar("Known", bound=KnownDomains)

# A network is surer of its training images than of any others, so a scale made of those is worth only this many.
_WORTH_OF_TRAINING_IMAGES = 25
# A scale made of fewer is so unsure that its threshold nears 1, which no set can pass.
_FEWEST_HELD_OUT = 10
# By how much a run that is not trusted may lower its target's mean drift.
_MOST_CALMED = 0.05
# A stream's sums fade over about this many images, since its network and its domain both move.
_WINDOW = 1000


def source_domain(classes: int, trained: Signs, held: Signs | None) -> KnownDomains:
    """The source, from images that the network was `trained` on and, if there are enough, from `held`-out ones."""
    if held is not None and len(held.predicted) >= _FEWEST_HELD_OUT:
        return measure_domain(classes, trained, held)
    domain = measure_domain(classes, trained)
    return replace(domain, calibration_images=domain.calibration_images.clamp(max=_WORTH_OF_TRAINING_IMAGES))


class DomainUpdate(nn.Module, Generic[Known]):
    """What a run does to the `known` domains. Its target joins them if the run is trusted, or as the first.

    Otherwise the target has to stay about as strange as it was, so sums are kept of how much the run has calmed it.
    """

    images: Tensor
    drift: Tensor
    signals: Tensor

    def __init__(self, known: Known, backbone_moves: bool) -> None:
        super().__init__()
        self.known, self._lasting = known, known.after_training(backbone_moves)
        self.register_buffer("images", torch.zeros(()))
        self.register_buffer("drift", torch.zeros(()))
        self.register_buffer("signals", torch.zeros_like(known.signal_weights))

    def add(self, before: Signs, after: Signs) -> None:
        """Count target images, as the original and the adapted model see them."""
        if not self.known.domains:
            return
        self.images += len(after.predicted)
        self.drift += (self.known.drift(before) - self._lasting.drift(after)).sum()
        self.signals += (self.known.standardised(before) - self.known.standardised(after)).sum(1)

    def result(self, target: KnownDomains | None) -> Known:
        """The adapted model's domains, with a trusted run's `target` among them."""
        if target is not None:
            return self._lasting.joined(target)
        if self.drift <= _MOST_CALMED * self.images:
            return self._lasting
        # Only the stale signals saw this shift. They stay, less what the run's confidence has gained.
        return self.known.stricter(self.signals.relu() / self.images)


class RunningDomainUpdate(nn.Module, Generic[Known]):
    """The same for a stream, from sums that fade. Each batch is scored before it is added to them."""

    def __init__(self, known: Known, backbone_moves: bool) -> None:
        super().__init__()
        self.tally = DomainTally(*known.directions.shape[1:])
        self.update = DomainUpdate(known, backbone_moves)

    def add(self, before: Signs, after: Signs) -> None:
        """Count a batch, as the original and the adapted model see it."""
        for sums in self.buffers():
            sums *= (1 - 1 / _WINDOW) ** len(after.predicted)
        if self.tally.placed.sum() >= FEWEST_IMAGES:
            self.tally.calibrate(after)
        # The source's directions stand in for the stream's: a rare class's sum would be one image's features.
        self.tally.place(after._replace(embeddings=self.update.known.directions[:1].sum(0)[after.predicted]))
        self.update.add(before, after)

    def result(self, trusted: bool) -> Known:
        """The adapted model's domains, with the stream's recent images among them if the run is `trusted`."""
        measured = (trusted or not self.update.known.domains) and self.tally.calibrated.sum() >= FEWEST_IMAGES
        return self.update.result(self.tally.domain() if measured else None)
