"""The referee of a run with labels: each label scores a teacher that never saw it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dhd.judging.evidence import Evidence
from dhd.judging.verdict import Change, Measured, Suspect
from dhd.judging.vote_referee import Candidate
from dhd.labelling.drawing import weights, worth
from dhd.labelling.given import GivenLabels
from dhd.labelling.overlap import marks
from dhd.labelling.survey import Survey
from dhd.labelling.teacher import cross_fitted
from dhd.model.model import Model
from dhd.scores import weighted
from dhd.scores.outputs import Outputs
from dhd.scores.temperature import fit_temperature

# A label is suspect if the others give it less than the first probability, and the second once that is tempered.
_SUSPECT, _STILL_SUSPECT = 0.005, 0.15
_TINY = 1e-30


@dataclass(frozen=True)
class LabelReferee:
    """For each of the `given` labels: its place, its weight, the original's answer, and a teacher's without it."""

    given: GivenLabels
    places: Tensor
    weights: np.ndarray
    original: Tensor
    unseen: Tensor

    @classmethod
    def of(
        cls, given: GivenLabels, places: Tensor, original: Model, answers: Tensor, surveys: Change[Survey]
    ) -> "LabelReferee":
        """The labelled images lie at `places` in the `original`'s `answers`, its survey and the teacher's."""
        classes, shares = len(given.classes), np.zeros(len(places))
        # A label that has taught the original cannot score it.
        fresh = torch.from_numpy(~np.isin(marks(given.images), original.learnt_from))
        for number in given.rounds[fresh].unique():
            earlier, own = (given.rounds < number) | ~fresh, (given.rounds == number) & fresh
            values = worth(surveys.before, places[earlier], given.labels[earlier], classes)
            shares[own.numpy()] = weights(values, places[own].numpy())
        return cls(given, places, shares, answers[places], cross_fitted(surveys.after, places, given.labels, classes))

    def examine(self, step: int, seen: Change[Outputs], taught: Tensor, checks: int, correct: Change[int]) -> Candidate:
        """A network that was `taught` those probabilities, from the outputs on the probe and the check images."""
        votes, classes = taught.argmax(1), self.given.classes
        answers = Change(self.original, self.unseen.argmax(1) if step else self.original)
        before, after = ((one == self.given.labels).numpy() & (self.weights > 0) for one in vars(answers).values())
        counts = votes.bincount(minlength=len(classes))
        evidence = Evidence(classes, len(votes), 0, counts, counts, checks, correct)
        if self.weights.any():
            measured = self._measured(
                Change(before, after), self._correction(taught, seen.after.predicted) if step else 0.0
            )
            lead = weighted.sigmas(after.astype(float) - before, self.weights)
            won, lost = int((after & ~before).sum()), int((before & ~after).sum())
            evidence = replace(evidence, won=won, lost=lost, measured=measured, measured_sigmas=lead)
        return Candidate(step, seen.after, votes, evidence)

    def _correction(self, taught: Tensor, answers: Tensor) -> float:
        """The labels score teachers that each lacked a label, and the result is a network that copies the whole one.

        So the difference between the accuracies that they expect of themselves is added (a difference estimator).
        """
        others = ~torch.isin(torch.arange(len(answers)), self.places)
        expected = self._tempered(taught).gather(1, answers[:, None])[:, 0]
        unseen = np.average(self._tempered(self.unseen).amax(1).numpy(), weights=self.weights)
        return float((expected[others] if others.any() else expected).mean() - unseen)

    def _tempered(self, probabilities: Tensor) -> Tensor:
        """A teacher is too sure of itself."""
        return (probabilities.clamp(min=_TINY).log() / self._temperature).softmax(1)

    @cached_property
    def _temperature(self) -> float:
        return fit_temperature(self.unseen.clamp(min=_TINY).log().numpy(), self.given.labels.numpy())

    def _measured(self, right: Change[np.ndarray], correction: float) -> Measured:
        before, after = (float(np.average(one, weights=self.weights)) for one in (right.before, right.after))
        after, count = min(1.0, max(0.0, after + correction)), int(np.count_nonzero(self.weights))
        worth_of_all = weighted.effective_count(self.weights)
        return Measured(
            labels=count,
            accuracy=Change(before, after),
            effective_labels=worth_of_all,
            recall=Change(self._recalls(right.before), self._recalls(right.after)),
            labels_to_halve=10 * math.ceil(count * (weighted.growth_to_halve(after, worth_of_all) - 1) / 10),
            suspects=self._suspects(),
        )

    def _recalls(self, right: np.ndarray) -> dict[str, float | None]:
        classes, labels = self.given.classes, self.given.labels.numpy()
        hits, totals = (np.bincount(labels, one, len(classes)) for one in (self.weights * right, self.weights))
        return {name: float(hits[at] / totals[at]) if totals[at] else None for at, name in enumerate(classes)}

    def _suspects(self) -> tuple[Suspect, ...]:
        given, likely = self.given, self.unseen.argmax(1).tolist()
        own = self.unseen.gather(1, given.labels[:, None])[:, 0]
        tempered = self._tempered(self.unseen).gather(1, given.labels[:, None])[:, 0]
        return tuple(
            Suspect(given.images.name(index), given.classes[int(given.labels[index])], given.classes[likely[index]])
            for index in own.argsort(stable=True).tolist()
            if own[index] < _SUSPECT and tempered[index] < _STILL_SUSPECT
        )
