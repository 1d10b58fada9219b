"""Making the source familiar to a new model, and a target once the model has been adapted to it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dhd.diagnostics.domain_tally import FEWEST_IMAGES, DomainTally, measure_domain
from dhd.diagnostics.familiar import Familiar, Signs
from dhd.diagnostics.look import look
from dhd.diagnostics.outputs import Outputs
from dhd.model.model import Model

# A network is surer of its training images than of any others, so a scale made of those is worth only this many.
_WORTH_OF_TRAINING_IMAGES = 25
# By how much a run that is not trusted may lower its target's mean drift.
_MOST_CALMED = 0.05
# A stream's sums fade over about this many images, since its network and its domain both move.
_WINDOW = 1000


def source_domain(classes: int, trained: Signs, held: Signs | None) -> Familiar:
    """The source, from images that the network was `trained` on and, if there are any, from `held`-out ones."""
    domain = measure_domain(classes, trained, held)
    if held is not None:
        return domain
    return replace(domain, calibration_images=domain.calibration_images.clamp(max=_WORTH_OF_TRAINING_IMAGES))


def recalibrate(
    adapted: Model, before: Outputs, after: Outputs, looks: Tensor = None, *, trusted: bool, frozen: bool = False, **_
) -> None:
    """Bring `adapted`'s drift in line with its new weights, behind a backbone that may have stayed `frozen`.

    The outputs are the original's and its own on target images with those `looks`. The target becomes familiar only
    if the run is `trusted`.
    """
    if looks is None:  # TRANSITION
        return
    known, was, now = adapted.profile, before.signs(looks), after.signs(looks)
    adapted.profile = known.after_training(frozen)
    if trusted:
        adapted.profile = adapted.profile.joined(measure_domain(len(adapted.classes), now))
    elif adapted.profile.drift(now).mean() < known.drift(was).mean() - _MOST_CALMED:
        # Only the stale signals saw this shift. They stay, less what the run's confidence has gained.
        adapted.profile = known.anchored(was, now)


class Acquaintance(nn.Module):
    """The same for a stream, from sums that fade. Each batch is scored before it is added to them."""

    def __init__(self, model: Model, frozen: bool = False) -> None:
        super().__init__()
        self._known = model.profile.after_training(frozen)
        width = model.statistics.mean.shape[1] if model.encoder.pretrained else model.features
        self.tally = DomainTally(len(model.classes), width)

    def see(self, pixels: Tensor, outputs: Outputs) -> Tensor:
        """Add uint8 images [n, H, W, 3] of the network's size, and return their drift from the earlier domains."""
        signs = outputs.signs(look(pixels.permute(0, 3, 1, 2).float()).cpu())
        with torch.no_grad():
            self.tally.fade((1 - 1 / _WINDOW) ** len(pixels))
            if self.tally.placed.sum() >= FEWEST_IMAGES:
                self.tally.calibrate(signs)
            self.tally.place(signs)
        return self._known.drift(signs)

    def conclude(self, adapted: Model, *, trusted: bool) -> None:
        """Give `adapted` its drift. The stream's recent images are familiar to it only if the run is `trusted`."""
        measured = trusted and self.tally.calibrated.sum() >= FEWEST_IMAGES
        adapted.profile = self._known.joined(self.tally.domain()) if measured else self._known
