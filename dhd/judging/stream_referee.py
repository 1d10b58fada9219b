"""The referee of a stream: the original's confident predictions, as counts. It can show harm, and no gain."""

import torch
from torch import Tensor, nn

from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.verdict import Change
from dhd.judging.evidence import Evidence, check_correct
from dhd.model.model import Model

_FEWEST_IMAGES = 200
# Counts fade over about this many images, so that a late collapse shows.
_WINDOW = 1000
_CONFIDENT, _FEWEST_ANCHORS = 0.8, 5


class StreamReferee(nn.Module):
    """Judges what becomes of the `original`. Its buffers are those of `Evidence`."""

    images: Tensor
    anchors: Tensor
    kept: Tensor

    def __init__(self, original: Model) -> None:
        super().__init__()
        self._correct_at_first = check_correct(original)
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("anchors", torch.zeros(len(original.classes)))
        self.register_buffer("kept", torch.zeros(len(original.classes)))

    def see(self, original: Outputs, predicted: Tensor) -> None:
        """Count a batch, from the `original`'s outputs and the classes that the stream `predicted`."""
        sure, fading = original.confidence >= _CONFIDENT, (1 - 1 / _WINDOW) ** len(predicted)
        for counts, counted in (self.anchors, sure), (self.kept, sure & (predicted == original.predicted)):
            counts.mul_(fading).add_(original.predicted[counted].bincount(minlength=len(counts)))
        self.images += len(predicted)

    def evidence(self, result: Model) -> Evidence:
        """For the stream's `result` so far."""
        return Evidence(
            classes=result.classes,
            images=int(self.images),
            needed=_FEWEST_IMAGES,
            anchors=self.anchors * (self.anchors >= _FEWEST_ANCHORS),
            kept=self.kept,
            check_images=int(result.memory.check.sum()),
            check_correct=Change(self._correct_at_first, check_correct(result)),
        )
