"""What can be said of a stream without labels, from counts alone."""

import torch
from torch import Tensor, nn

from dhd.diagnostics.outputs import Outputs
from dhd.model.model import Model
from dhd.workflows.familiarity import Acquaintance

_FEWEST_IMAGES = 200
# Counts fade over about this many images, so that a late collapse shows.
_WINDOW = 1000
_CONFIDENT = 0.8
_FEWEST_ANCHORS, _LEAST_KEPT = 5, 0.7
_FORGOTTEN_SHARE, _FORGOTTEN_IMAGES = 0.1, 2

SOUND = "no sign of harm"


class Watch(nn.Module):
    """Gives each image its drift, and looks for collapse and forgetting. It cannot tell whether the stream helped.

    `anchors` counts the recent images that the first model gave each class with confidence, and `kept` those
    of them that the stream gave the same class.
    """

    images: Tensor
    anchors: Tensor
    kept: Tensor

    def __init__(self, model: Model, frozen: bool) -> None:
        super().__init__()
        self.acquaintance = Acquaintance(model, frozen)
        self._correct_at_first = _check_correct(model)
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("anchors", torch.zeros(len(model.classes)))
        self.register_buffer("kept", torch.zeros(len(model.classes)))

    def see(self, pixels: Tensor, unadapted: Outputs, outputs: Outputs, logits: Tensor) -> Tensor:
        """Count a batch from the first model's outputs, the first learner's and all learners' logits. Returns drift."""
        confidence, classes = unadapted.confidence, unadapted.predicted
        sure, fading = confidence >= _CONFIDENT, (1 - 1 / _WINDOW) ** len(pixels)
        for counts, counted in (self.anchors, sure), (self.kept, sure & (logits.argmax(1) == classes)):
            counts.mul_(fading).add_(classes[counted].bincount(minlength=len(counts)))
        self.images += len(pixels)
        return self.acquaintance.see(pixels, unadapted, outputs)

    def conclude(self, model: Model) -> str:
        """The outcome for `model`'s history. Only a sound run makes the stream's recent images familiar to it."""
        outcome = self._outcome(model)
        self.acquaintance.conclude(model, trusted=outcome == SOUND)
        return outcome

    def _outcome(self, model: Model) -> str:
        lost = ((self.anchors >= _FEWEST_ANCHORS) & (self.kept < _LEAST_KEPT * self.anchors)).nonzero()
        if len(lost):
            return f"gave up much of the class {model.classes[int(lost[0])]!r}"
        forgotten, checks = self._correct_at_first - _check_correct(model), int(model.memory.check.sum())
        if forgotten > max(_FORGOTTEN_IMAGES, _FORGOTTEN_SHARE * checks):
            return f"forgot the source, with {forgotten} more of {checks} check images wrong"
        return SOUND if self.images >= _FEWEST_IMAGES else "too few images to judge"


def _check_correct(model: Model) -> int:
    check = model.memory[model.memory.check]
    if not len(check):
        return 0
    embeddings = model.encoder.fitted_batches(check.images) if check.embeddings is None else [check.embeddings]
    return int((model.observe(embeddings).predicted == check.labels).sum())
