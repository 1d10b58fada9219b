"""The referee of a run with labels: each label scores an opinion that never saw it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dhd.judging.evidence import Tally
from dhd.judging.referee import Candidate
from dhd.judging.verdict import Change, Measured, Suspect
from dhd.labelling.drawing import label_weights
from dhd.labelling.hearing import Hearing
from dhd.scores import weighted
from dhd.scores.temperature import fit_temperature

# About this share of a person's labels are slips.
_SLIPS = 0.03
_TINY = 1e-30


@dataclass(frozen=True)
class LabelReferee:
    """For each label of the `hearing`: the images that it stands for, and the class probabilities without it."""

    hearing: Hearing
    weights: np.ndarray
    unseen: Tensor

    @classmethod
    def of(cls, first: Hearing, last: Hearing) -> "LabelReferee":
        """The labels were drawn by the `first` hearing, and the `last` made the teacher."""
        return cls(last, label_weights(first), last.unlabelled.cross_fitted(last.labels, torch.from_numpy(last.groups)))

    def examine_both(self, seen: Change[Candidate]) -> Change[Candidate]:
        """The original, and a network that has copied the opinion, with what the labels say of them."""
        return Change(*(self._examined(seen.before.outputs.predicted, one) for one in (seen.before, seen.after)))

    def _examined(self, original: Tensor, candidate: Candidate) -> Candidate:
        if not self.weights.any():
            return candidate
        places, labels, _ = self.hearing.labels
        answers = Change(original[places], self.unseen.argmax(1) if candidate.step else original[places])
        before, after = (answers.before == labels).numpy(), (answers.after == labels).numpy()
        measured = self.measured(Change(before, after), candidate.outputs.predicted if candidate.step else None)
        tally = Tally.of(answers, labels.where(torch.from_numpy(self.weights > 0), -1))
        # The opinion's lead is the network's only as far as that has learnt it.
        unlearnt = max(0.0, self.opinion_accuracy - measured.accuracy.after) if candidate.step else 0.0
        lead = weighted.sigmas(after.astype(float) - before, self.weights, self.hearing.groups, unlearnt)
        return replace(
            candidate, evidence=replace(candidate.evidence, tally=tally, measured=measured, measured_sigmas=lead)
        )

    def shortfall(self, answers: Tensor) -> tuple[float, float]:
        """How far a network trails the opinion on the last labelled images, which it has never seen, and in sigmas."""
        last = slice(len(self.weights) - len(answers), None)
        labels, weights = self.hearing.labels.indices[last], self.weights[last]
        behind = ((self.unseen[last].argmax(1) == labels).float() - (answers == labels).float()).numpy()
        sigmas = weighted.sigmas(behind, weights, self.hearing.groups[last])
        return float(weights @ behind / max(weights.sum(), _TINY)), sigmas

    def measured(self, right: Change[np.ndarray], answers: Tensor | None) -> Measured:
        """From where each model was `right`, and the second one's `answers` on the probe if it has learnt."""
        before, after = self.accuracy(right.before), self.accuracy(right.after, answers)
        count, worth = int(np.count_nonzero(self.weights)), self.effective_labels
        return Measured(
            labels=count,
            accuracy=Change(before, after),
            effective_labels=worth,
            recall=Change(self._recalls(right.before), self._recalls(right.after)),
            labels_to_halve=10 * math.ceil(count * (weighted.growth_to_halve(after, worth) - 1) / 10),
            suspects=self._suspects(),
            watched=self.hearing.given.watched,
        )

    def accuracy(self, right: np.ndarray, answers: Tensor | None = None) -> float:
        """From where a model was `right`, and its `answers` on the probe if it has learnt."""
        share = float(np.average(right, weights=self.weights))
        return share if answers is None else min(1.0, max(0.0, share + self._correction(answers)))

    @property
    def opinion_accuracy(self) -> float:
        """That of a perfect copy."""
        right = (self.unseen.argmax(1) == self.hearing.labels.indices).numpy()
        return self.accuracy(right, self.hearing.opinion.probabilities.argmax(1))

    @property
    def effective_labels(self) -> float:
        """How many evenly drawn labels would say as much. The frames of one scene are one piece of evidence."""
        return weighted.effective_count(np.bincount(self.hearing.groups, self.weights))

    def _correction(self, answers: Tensor) -> float:
        """The labels score opinions that each lacked a label, and the result is a network that copies the whole one.

        So the difference between the accuracies that they expect of themselves is added (a difference estimator).
        """
        expected = self._tempered(self.hearing.opinion.probabilities).gather(1, answers[:, None])[:, 0]
        others = np.delete(expected.numpy(), self.hearing.labels.places.numpy())
        unseen = np.average(self._tempered(self.unseen).amax(1).numpy(), weights=self.weights)
        return float((others if len(others) else expected).mean() - unseen)

    def _tempered(self, probabilities: Tensor) -> Tensor:
        """An opinion is too sure of itself."""
        return functional.softmax(probabilities.clamp(min=_TINY).log() / self._temperature, 1)

    @cached_property
    def _temperature(self) -> float:
        return fit_temperature(self.unseen.clamp(min=_TINY).log().numpy(), self.hearing.labels.indices.numpy())

    def _recalls(self, right: np.ndarray) -> dict[str, float | None]:
        classes, labels = self.hearing.given.classes, self.hearing.labels.indices.numpy()
        hits, totals = (np.bincount(labels, one, len(classes)) for one in (self.weights * right, self.weights))
        return {name: float(hits[at] / totals[at]) if totals[at] else None for at, name in enumerate(classes)}

    def _suspects(self) -> tuple[Suspect, ...]:
        """Those that are more likely a slip than the truth. An opinion that errs often is tempered, and names none.

        It is tempered to fit the labels, so a label's probability is that of the truth and that of a slip together.
        """
        given, (sure, likely) = self.hearing.given, self._tempered(self.unseen).max(1)
        odds = self._tempered(self.unseen).gather(1, given.labels[:, None])[:, 0] / sure
        return tuple(
            Suspect(given.images.name(at), given.classes[int(given.labels[at])], given.classes[int(likely[at])])
            for at in odds.argsort(stable=True).tolist()
            if odds[at] < 2 * _SLIPS / (len(given.classes) - 1)
        )
