"""The referee of an offline run without labels: the vote among the target's images."""

from dataclasses import dataclass, replace

from torch import Tensor

from dhd.drift.margin_rank import margin_rank
from dhd.judging.evidence import Evidence, check_correct
from dhd.judging.verdict import Change
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.model.voting import vote_on
from dhd.opinion.vote import vote
from dhd.scores.atc import atc
from dhd.scores.outputs import Outputs
from dhd.scores.shift import shift

# The referee sees this many of the target's images at most.
PROBE_IMAGES = 3000
_FEWEST_IMAGES, _FEWEST_A_CLASS = 50, 5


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
        profile, pretrained, correct = model.source.profile, model.encoder.pretrained, check_correct(model)
        self._vote = first = vote_on(model, outputs)
        votes, counts = first.probabilities.argmax(1), self._count(outputs.predicted)
        # Behind a pretrained backbone the vote leans on the classifier where the clusters are small.
        needed = max(_FEWEST_IMAGES, 0 if pretrained else _FEWEST_A_CLASS * int(counts.count_nonzero()))
        known = Evidence(
            classes=model.classes,
            images=len(votes),
            needed=min(PROBE_IMAGES, needed),
            anchors=counts,
            kept=counts,
            check_images=int(model.source.memory.check.sum()),
            check_correct=Change(correct, correct),
            circular=pretrained,
            overruled=float((first.logits.argmax(1) != votes).float().mean()),
            far=first.displacement.far if first.displacement else 0.0,
            assumed=first.displacement.assumed if first.displacement else 0.0,
            has_source=bool(profile.n),
        )
        if known.has_source:
            confident = atc(outputs.confidence, profile.confidence_quantiles, profile.accuracy)
            known = replace(
                known,
                shift=shift(outputs),
                strangeness=float(margin_rank(outputs.margins, profile.margin_quantiles).mean()),
                source_shares=profile.shares,
                confident=confident if model.as_profiled else None,
                scaled=profile.trustworthy,
                source_accuracy=profile.accuracy,
            )
        self.original = Candidate(0, outputs, votes, known)
        self.original = self._compared(0, outputs, first.probabilities, correct)

    def examine(self, step: int, outputs: Outputs) -> Candidate:
        """The model's present weights, which gave these `outputs`."""
        # The vote starts from the original's predictions, so a run gone wrong cannot vouch for itself.
        held = vote(self.original.outputs, outputs) if self._tuning is Tuning.SMALL else self._vote
        return self._compared(step, outputs, held.probabilities, check_correct(self._model))

    def _compared(self, step: int, outputs: Outputs, probabilities: Tensor, correct: int) -> Candidate:
        known, votes = self.original.evidence, probabilities.argmax(1)
        answers = self.original.outputs.predicted, outputs.predicted
        before, after = (classes == votes for classes in answers)
        evidence = replace(
            known,
            anchors=self._count(votes[before]),
            kept=self._count(votes[before & after]),
            check_correct=Change(known.check_correct.before, correct),
            counts=Change(*map(self._count, answers)),
            won=int((after & ~before).sum()),
            lost=int((before & ~after).sum()),
            agreement=Change(*(float(probabilities.gather(1, classes[:, None]).mean()) for classes in answers)),
        )
        return Candidate(step, outputs, votes, evidence)

    def _count(self, classes: Tensor) -> Tensor:
        return classes.bincount(minlength=len(self._model.classes))
