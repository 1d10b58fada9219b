"""Making the source familiar to a new model, and a target once the model has been adapted to it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dhd.diagnostics.domain_tally import FEWEST_IMAGES, DomainTally, measure_domain
from dhd.diagnostics.familiar import Familiar, Signs
from dhd.diagnostics.look import look
from dhd.diagnostics.outputs import Outputs
from dhd.model.model import Model
from dhd.model.profile import SourceProfile

# A network is surer of its training images than of any others, so a scale made of those is worth only this many.
_WORTH_OF_TRAINING_IMAGES = 25
# A scale made of fewer is so unsure that its threshold nears 1, which no set can pass.
_FEWEST_HELD_OUT = 10
# By how much a run that is not trusted may lower its target's mean drift.
_MOST_CALMED = 0.05
# A stream's sums fade over about this many images, since its network and its domain both move.
_WINDOW = 1000


def source_domain(classes: int, trained: Signs, held: Signs | None) -> Familiar:
    """The source, from images that the network was `trained` on and, if there are enough, from `held`-out ones."""
    if held is not None and len(held.predicted) >= _FEWEST_HELD_OUT:
        return measure_domain(classes, trained, held)
    domain = measure_domain(classes, trained)
    return replace(domain, calibration_images=domain.calibration_images.clamp(max=_WORTH_OF_TRAINING_IMAGES))


def recalibrate(adapted: Model, before: Outputs, after: Outputs, looks: Tensor, *, trusted: bool, frozen: bool) -> None:
    """Bring `adapted`'s drift in line with its new weights, behind a backbone that may have stayed `frozen`.

    The outputs are the original's and its own on target images with those `looks`. The target becomes familiar only
    if the run is `trusted`.
    """
    known, now = adapted.profile, after.signs(looks)
    if trusted:
        adapted.profile = known.after_training(frozen).joined(measure_domain(len(adapted.classes), now))
    else:
        calming = _Calming(known, frozen)
        calming.add(before.signs(looks), now)
        adapted.profile = calming.undone()


class Acquaintance(nn.Module):
    """The same for a stream, from sums that fade. Each batch is scored before it is added to them."""

    def __init__(self, model: Model, frozen: bool) -> None:
        super().__init__()
        self._known, self._frozen = model.profile, frozen
        self.tally = DomainTally(*model.profile.directions.shape[1:])
        self.calming = _Calming(model.profile, frozen)

    @torch.no_grad()
    def see(self, pixels: Tensor, before: Outputs, after: Outputs) -> Tensor:
        """Add uint8 images [n, H, W, 3] of the network's size, with the first model's outputs and the stream's.

        Returns their drift as the first model has it.
        """
        looks = look(pixels.permute(0, 3, 1, 2).float()).cpu()
        was, now = before.signs(looks), after.signs(looks)
        for sums in self.buffers():
            sums *= (1 - 1 / _WINDOW) ** len(pixels)
        if self.tally.placed.sum() >= FEWEST_IMAGES:
            self.tally.calibrate(now)
        # The source's directions stand in for the stream's: a rare class's sum would be one image's features.
        self.tally.place(now._replace(points=self._known.directions[0, now.predicted]))
        self.calming.add(was, now)
        return self._known.drift(was)

    def conclude(self, adapted: Model, *, trusted: bool) -> None:
        """Give `adapted` its drift. The stream's recent images are familiar to it only if the run is `trusted`."""
        if trusted and self.tally.calibrated.sum() >= FEWEST_IMAGES:
            adapted.profile = self._known.after_training(self._frozen).joined(self.tally.domain())
        else:
            adapted.profile = self.calming.undone()


class _Calming(nn.Module):
    """Sums of how much more familiar a run has made its target look, in drift and in each signal."""

    images: Tensor
    drift: Tensor
    signals: Tensor

    def __init__(self, known: SourceProfile, frozen: bool) -> None:
        super().__init__()
        self._known, self._lasting = known, known.after_training(frozen)
        self.register_buffer("images", torch.zeros(()))
        self.register_buffer("drift", torch.zeros(()))
        self.register_buffer("signals", torch.zeros_like(known.signal_weights))

    def add(self, was: Signs, now: Signs) -> None:
        self.images += len(now.predicted)
        self.drift += (self._known.drift(was) - self._lasting.drift(now)).sum()
        self.signals += (self._known.standardised(was) - self._known.standardised(now)).sum(1)

    def undone(self) -> SourceProfile:
        """The earlier domains alone, to which the target is about as strange as before the run."""
        if self.drift <= _MOST_CALMED * self.images:
            return self._lasting
        # Only the stale signals saw this shift. They stay, less what the run's confidence has gained.
        return self._known.stricter(self.signals.relu() / self.images)
