"""Making a target count as familiar once a model has been adapted to it."""

from dhd.diagnostics.outputs import Outputs
from dhd.model.model import Model


def recalibrate(adapted: Model, original: Model, outputs: Outputs, *, trusted: bool, replaced: bool) -> None:
    """Bring `adapted`'s drift in line with its new weights.

    `outputs` are its own on the target, which counts as familiar only if the run is `trusted`. `replaced` says that
    the network is a new one.
    """
