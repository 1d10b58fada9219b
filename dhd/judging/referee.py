"""The referee of an offline run: the opinion, and each witness apart."""

from dataclasses import dataclass, replace

from torch import Tensor

from dhd.judging.evidence import Evidence, Tally
from dhd.judging.verdict import Change
from dhd.labelling.hearing import Hearing
from dhd.opinion.company import alike
from dhd.opinion.infer import infer
from dhd.opinion.witness import Witness, directions
from dhd.scores.outputs import Outputs

_NEAR_FACE_VALUE = 0.25


@dataclass(frozen=True)
class Candidate:
    """The weights after `step` steps, by their `outputs` on the probe. `votes` are the opinion's classes for it."""

    step: int
    outputs: Outputs
    votes: Tensor
    evidence: Evidence


class Referee:
    """Judges what becomes of an original that had those `outputs`, and was right on `correct` of some `checks`.

    A model whose space `moves` of its own accord is heard again, beside its first view. The scores stay the
    original's, so that a run gone wrong cannot vouch for itself. `taught` is whether it learns from the opinion.
    """

    def __init__(
        self,
        hearing: Hearing,
        outputs: Outputs,
        checks: int = 0,
        correct: int = 0,
        *,
        taught: bool,
        moves: bool = False,
    ) -> None:
        self._hearing, self._taught, self._heard_again = hearing, taught, moves
        opinion, votes = hearing.opinion, hearing.opinion.probabilities.argmax(1)
        evidence = Evidence(hearing.given.classes, len(votes), checks, Change(correct, correct), opinion.doubt)
        self.original = Candidate(0, outputs, votes, evidence)

    def examine(self, step: int, outputs: Outputs, correct: int = 0) -> Candidate:
        """The weights after `step` steps, which gave these `outputs` and get `correct` check images right."""
        hearing, known, votes = self._hearing, self.original.evidence, self.original.votes
        if self._heard_again and not known.doubt:
            votes = infer([*hearing.witnesses, *self._moved(outputs)], shares=hearing.shares).settled.argmax(1)
        tally = Tally.of(Change(self.original.outputs.predicted, outputs.predicted), votes)
        evidence = replace(known, tally=tally, check_correct=replace(known.check_correct, after=correct))
        return Candidate(step, outputs, votes, evidence)

    def confirm(self, candidate: Candidate) -> Candidate:
        """With what each witness says alone, if it takes the original's class shares nearly at face value.

        A lone witness that taught the model would only agree with itself, and is not asked.
        """
        hearing, answers = self._hearing, Change(self.original.outputs.predicted, candidate.outputs.predicted)
        own, *advisers = hearing.witnesses
        advisers = [one for one in advisers if not self._echoes(one)]
        views = [[own, *self._moved(candidate.outputs)], *([Witness(own.scores), one] for one in advisers)]
        views = [view for view in views if any(one.space is not None for one in view)]
        if not candidate.step or len(views) <= self._taught:
            return candidate
        alone = (infer(view, shares=hearing.shares, unbiasing=_NEAR_FACE_VALUE).settled.argmax(1) for view in views)
        tallies = [Tally.of(answers, votes) for votes in alone]
        return replace(candidate, evidence=replace(candidate.evidence, independent=tallies))

    def _echoes(self, adviser: Witness) -> bool:
        """Whether it sees what the model sees, as the same backbone does under another name."""
        own, opinion = self._hearing.witnesses[0], self._hearing.opinion
        if own.space is None or adviser.space is None:
            return False
        ours, theirs = (directions([one], opinion.company.counts) for one in (own, adviser))
        return alike(ours, theirs, opinion.constants.neighbours)

    def _moved(self, outputs: Outputs) -> list[Witness]:
        return [replace(self._hearing.witnesses[0], scores=None, space=outputs.points)] * self._heard_again
