"""The referee of an offline run without labels: the vote among the target's images."""

from dataclasses import dataclass, replace

from torch import Tensor

from dhd.diagnostics.atc import atc
from dhd.diagnostics.drift.margin_rank import margin_rank
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.shift import shift
from dhd.diagnostics.verdict import Change
from dhd.diagnostics.vote import vote
from dhd.judging.evidence import Evidence, check_correct
from dhd.model.model import Model
from dhd.model.tuning import Tuning

# The referee sees this many of the target's images at most.
PROBE_IMAGES = 3000
_FEWEST_IMAGES, _FEWEST_A_CLASS = 50, 5
# With a pretrained backbone the method learns from the vote that judges it, so the vote has to be sounder.
_FEWEST_IMAGES_IF_PRETRAINED = 200


@dataclass(frozen=True)
class Candidate:
    """The weights after `step` steps, by their `outputs` on the probe. `votes` are the referee's classes for it."""

    step: int
    outputs: Outputs
    votes: Tensor
    evidence: Evidence


class VoteReferee:
    """Judges `model` as it is trained, against the `original` that it is now, with these `outputs` on the probe."""

    def __init__(self, model: Model, tuning: Tuning, outputs: Outputs) -> None:
        self._model, self._tuning = model, tuning
        votes, correct, pretrained = vote(outputs).argmax(1), check_correct(model), model.encoder.pretrained
        counts, anchors = self._count(outputs.predicted), self._count(votes[votes == outputs.predicted])
        fewest = _FEWEST_IMAGES_IF_PRETRAINED if pretrained else _FEWEST_IMAGES
        profile = model.profile
        estimate = atc(outputs.confidence, profile.confidence_quantiles, profile.accuracy)
        evidence = Evidence(
            classes=model.classes,
            images=len(votes),
            needed=min(PROBE_IMAGES, max(fewest, _FEWEST_A_CLASS * int(counts.count_nonzero()))),
            anchors=anchors,
            kept=anchors,
            check_images=int(model.memory.check.sum()),
            check_correct=Change(correct, correct),
            counts=Change(counts, counts),
            shift=shift(outputs),
            overruled=float((outputs.predicted != votes).float().mean()) if pretrained else None,
            estimate=estimate if model.as_profiled else None,
            strangeness=float(margin_rank(outputs.margins, profile.margin_quantiles).mean()),
        )
        self.original = Candidate(0, outputs, votes, evidence)

    def examine(self, step: int, outputs: Outputs) -> Candidate:
        """The model's present weights, which gave these `outputs`."""
        original, known = self.original, self.original.evidence
        # The vote starts from the original's predictions, so a run gone wrong cannot vouch for itself.
        votes = vote(original.outputs, outputs).argmax(1) if self._tuning.moves_backbone else original.votes
        before, after = original.outputs.predicted == votes, outputs.predicted == votes
        evidence = replace(
            known,
            anchors=self._count(votes[before]),
            kept=self._count(votes[before & after]),
            check_correct=Change(known.check_correct.before, check_correct(self._model)),
            counts=Change(self._count(original.outputs.predicted), self._count(outputs.predicted)),
            won=int((after & ~before).sum()),
            lost=int((before & ~after).sum()),
        )
        return Candidate(step, outputs, votes, evidence)

    def _count(self, classes: Tensor) -> Tensor:
        return classes.bincount(minlength=len(self._model.classes))
