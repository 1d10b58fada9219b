"""The referee of a stream: the original's confident predictions, as counts. It can show harm, and no gain."""

import torch
from torch import Tensor, nn

from dhd.judging.evidence import Evidence, check_correct
from dhd.judging.verdict import Change
from dhd.model.model import Model
from dhd.model.voting import vote_on
from dhd.scores.atc import atc
from dhd.scores.outputs import Outputs

_FEWEST_IMAGES, _FEWEST_FOR_A_MEAN = 200, 20
# Counts fade over about this many images, so that a late collapse shows.
_WINDOW = 1000
_CONFIDENT, _FEWEST_ANCHORS = 0.8, 5
# A smaller batch has no displacement of its own, and a sum over batches would hold its images.
_FEWEST_FOR_A_VOTE = 8


class StreamReferee(nn.Module):
    """Judges what becomes of the `original`. `anchors` and `kept` are those of `Evidence`.

    `recent` has fading sums over the images: of 1, the confidence, the accuracy that it suggests, whether there was
    a vote, and how far that found the batch to have moved.
    """

    images: Tensor
    anchors: Tensor
    kept: Tensor
    recent: Tensor

    def __init__(self, original: Model) -> None:
        super().__init__()
        self._original, self._correct_at_first = original, check_correct(original)
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("anchors", torch.zeros(len(original.classes)))
        self.register_buffer("kept", torch.zeros(len(original.classes)))
        self.register_buffer("recent", torch.zeros(5))

    def meet(self, original: Outputs) -> Tensor:
        """Count the `original`'s outputs on a new batch. Returns its confidence, or 0 where a vote contradicts it."""
        model, images, confidence = self._original, len(original.logits), original.confidence
        profile = model.source.profile
        right = atc(confidence, profile.confidence_quantiles, profile.accuracy) if profile.n else 0
        sums = [1, float(confidence.mean()), right, 0, 0]
        if model.encoder.pretrained and images >= _FEWEST_FOR_A_VOTE:
            voted = vote_on(model, original)
            sums[3:] = 1, voted.displacement.far if voted.displacement else 0
            confidence = confidence * (voted.probabilities.argmax(1) == original.predicted)
        self.recent.mul_((1 - 1 / _WINDOW) ** images).add_(images * torch.tensor(sums))
        return confidence

    def see(self, confidence: Tensor, before: Tensor, after: Tensor) -> None:
        """Count the classes that the original and the stream gave that batch, with the `confidence` from `meet`."""
        sure, fading = confidence >= _CONFIDENT, (1 - 1 / _WINDOW) ** len(after)
        for counts, counted in (self.anchors, sure), (self.kept, sure & (after == before)):
            counts.mul_(fading).add_(before[counted].bincount(minlength=len(counts)))
        self.images += len(after)

    @property
    def mean_confidence(self) -> float | None:
        """The original's on the recent images, once there are enough."""
        return float(self.recent[1] / self.recent[0]) if self.recent[0] >= _FEWEST_FOR_A_MEAN else None

    def evidence(self, result: Model) -> Evidence:
        """For the stream's `result` so far."""
        original, (images, _, right, voted, far) = self._original, self.recent.tolist()
        return Evidence(
            classes=result.classes,
            images=int(self.images),
            needed=_FEWEST_IMAGES,
            anchors=self.anchors * (self.anchors >= _FEWEST_ANCHORS),
            kept=self.kept,
            check_images=int(result.source.memory.check.sum()),
            check_correct=Change(self._correct_at_first, check_correct(result)),
            far=0.0 if not original.encoder.pretrained else far / voted if 2 * voted > images else None,
            # An earlier adaptation has only made it surer, so a fall still counts.
            confident=right / images if images and original.source.profile.n else None,
            scaled=original.source.profile.trustworthy,
            source_accuracy=original.source.profile.accuracy if original.source.profile.n else 1.0,
            has_source=bool(original.source.profile.n),
        )
