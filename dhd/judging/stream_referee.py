"""The referee of a stream: the opinion on each batch, and the original's surest answers as counts."""

import torch
from torch import Tensor, nn

from dhd.judging.evidence import Evidence, check_correct
from dhd.judging.verdict import Change
from dhd.model.model import Model
from dhd.model.witnesses import own_witness
from dhd.opinion.earlier import Earlier
from dhd.scores.outputs import Outputs

# Counts fade over about this many images, so that a late collapse shows.
_WINDOW = 1000
_CONFIDENT = 0.8
# In variances between the source's classes. Images that have moved further may be of none of them.
_FAR = 2.0


class StreamReferee(nn.Module):
    """Judges what becomes of the `original`. It can show harm, and no gain. `anchors` and `kept` are `Evidence`'s.

    `recent` has fading sums over the images: of 1, and of the original's confidence.
    """

    images: Tensor
    anchors: Tensor
    kept: Tensor
    recent: Tensor

    def __init__(self, original: Model, shares: Tensor | None) -> None:
        super().__init__()
        self._original, self._shares, self._correct_at_first = original, shares, check_correct(original)
        self.earlier = Earlier(*original.source.profile.directions.shape[1:])
        self.register_buffer("images", torch.tensor(0))
        self.register_buffer("anchors", torch.zeros(len(original.classes)))
        self.register_buffer("kept", torch.zeros(len(original.classes)))
        self.register_buffer("recent", torch.zeros(2))

    def meet(self, original: Outputs) -> tuple[Tensor, Tensor]:
        """The opinion on a batch, from the `original`'s outputs, and that one's confidence where they agree, else 0."""
        probabilities = self.earlier.meet(own_witness(self._original.encoder, original), self._shares)
        sums = torch.tensor([len(original), original.confidence.sum()])
        self.recent.mul_((1 - 1 / _WINDOW) ** len(original)).add_(sums)
        return probabilities, original.confidence * (probabilities.argmax(1) == original.predicted)

    def see(self, confidence: Tensor, before: Tensor, after: Tensor) -> None:
        """Count the classes that the original and the stream gave that batch, with the `confidence` from `meet`."""
        sure, fading = confidence >= _CONFIDENT, (1 - 1 / _WINDOW) ** len(after)
        for counts, counted in (self.anchors, sure), (self.kept, sure & (after == before)):
            counts.mul_(fading).add_(before[counted].bincount(minlength=len(counts)))
        self.images += len(after)

    @property
    def guessing(self) -> bool:
        """Whether the original has lately thought most of its own answers wrong."""
        return bool(2 * self.recent[1] < self.recent[0])

    @property
    def near_source(self) -> bool:
        """Whether recent images are known to lie near their classes."""
        if not self._original.encoder.pretrained:  # It sees any new style as far, so it has to be sure of most.
            return bool(2 * self.anchors.sum() > self.recent[0])
        statistics, counts = self._original.source.statistics, self.earlier.counts
        if not (statistics.known and counts.any()):
            return False
        standardise = statistics.standardiser(self._original.encoder.emphasis(statistics.mean.shape[1]))
        means, found = standardise(statistics.mean), self.earlier.sums[:, len(counts) :].sum(0) / counts.sum()
        moved = standardise(found) - counts @ means / counts.sum()
        return bool(moved.square().sum() < _FAR * means.var(0, correction=0).sum())

    def evidence(self, result: Model) -> Evidence:
        """For the stream's `result` so far."""
        return Evidence(
            classes=result.classes,
            images=int(self.images),
            check_images=int(result.source.memory.check.sum()),
            check_correct=Change(self._correct_at_first, check_correct(result)),
            doubt=self.earlier.doubt(told=self._shares is not None),
            anchors=self.anchors.tolist(),
            kept=self.kept.tolist(),
        )
