"""A second opinion on a teacher's answers, and the verdict on the student that learns it."""

from dataclasses import replace

from torch import Tensor

from dhd.data import ImageSet
from dhd.data.batches.samples import content_order
from dhd.errors import DhdError
from dhd.judging.label_referee import LabelReferee
from dhd.judging.referee import Candidate, Referee
from dhd.judging.rules import BEFORE_THE_WORK, judge
from dhd.judging.verdict import Change
from dhd.labelling.given import GivenLabels
from dhd.labelling.hearing import Hearing, probe_of
from dhd.model.witnesses import Adviser
from dhd.opinion.infer import graded
from dhd.opinion.witness import Witness
from dhd.scores.outputs import Outputs
from dhd.source.distilling.lesson import Lesson

# No class is ruled out, however sure the teacher is.
_LEAST_PROBABILITY = 0.002


class Correction:
    """`lesson` is the probe of what a teacher `said`, with the opinion in its place unless a rule objects."""

    def __init__(
        self, said: Lesson, given: GivenLabels, stale: Tensor, adviser: Adviser | None, shares: Tensor | None,
        precision: str,
    ) -> None:  # fmt: skip
        probe = probe_of(said.images.subset(content_order(said.images)), given)
        _check_answered(given.images, said.images)
        said = said.of(probe)
        logits, views = (
            (said.probabilities + _LEAST_PROBABILITY).log(),
            [adviser.witness(probe, None, precision)] if adviser else [],
        )
        self._hearing = Hearing([Witness(graded(logits, views)), *views], shares, given, stale)
        self._referee = Referee(self._hearing, Outputs(logits[:, :0], logits, logits[:, :0]), taught=True)
        objection = not len(given.labels) and judge(self._referee.original.evidence, BEFORE_THE_WORK)
        self.lesson = said if objection else replace(said, probabilities=self._hearing.opinion.probabilities)
        self.changed = float((self.lesson.labels != said.labels).float().mean())

    def examine(self, steps: int, outputs: Outputs) -> Change[Candidate]:
        """The teacher, and a student with these `outputs` on the lesson's images."""
        hearing, seen = self._hearing, Change(self._referee.original, self._referee.examine(steps, outputs))
        return LabelReferee.of(hearing, hearing).examine_both(seen) if len(hearing.given.labels) else seen


def _check_answered(labelled: ImageSet, answered: ImageSet) -> None:
    known = set(map(answered.digest, range(len(answered))))
    for index in range(len(labelled)):
        if labelled.digest(index) not in known:
            raise DhdError(f"{labelled.origin}: {labelled.name(index)} is not among the images of {answered.origin}.")
