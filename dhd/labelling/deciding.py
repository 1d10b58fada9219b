"""From labelled images and the promises that are asked for, to a model's decision rule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from dhd.errors import DhdError, did_you_mean
from dhd.model.calibration import NEVER, Calibration, Decision, leads
from dhd.scores.evidence import worth
from dhd.scores.offers import OFFERED_ERRORS
from dhd.scores.promises import error_threshold, recall_threshold, trials_needed
from dhd.scores.temperature import fit_temperature

_FEWEST_IMAGES, _USUAL_CONFIDENCE = 20, 0.9
# Another device or format rounds otherwise, and must still catch the image that set a threshold.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Promises:
    """At most `error` of the answers wrong, and `recall` of some of the `classes` caught, each with `confidence`.

    Its methods take the `logits` of some images, their `labels`, and any `groups` of near copies among them.
    """

    classes: list[str]
    error: float | None
    recall: Mapping[str, float]
    confidence: float

    def __post_init__(self) -> None:
        if unknown := [name for name in self.recall if name not in self.classes]:
            raise DhdError(f"The model has no class {unknown[0]!r}.{did_you_mean(unknown[0], self.classes)}")
        shares = {"confidence": self.confidence, **{f"The recall of {c!r}": rate for c, rate in self.recall.items()}}
        for name, share in (shares if self.error is None else {"error": self.error, **shares}).items():
            if not 0 < share < 1:
                raise DhdError(f"{name} must lie between 0 and 1, such as 0.05 or 0.95, and not be {share}.")

    @classmethod
    def beside(
        cls,
        earlier: Calibration | None,
        classes: list[str],
        error: float | None,
        recall: Mapping[str, float],
        confidence: float | None,
    ) -> "Promises":
        """Those that are asked for, and all of an `earlier` rule's that they do not replace."""
        kept = earlier or cls(classes, None, {}, _USUAL_CONFIDENCE)
        error, confidence = (
            kept.error if error is None else error,
            kept.confidence if confidence is None else confidence,
        )
        return cls(classes, error, {**kept.recall, **{str(name): rate for name, rate in recall.items()}}, confidence)

    def check_enough(self, labels: np.ndarray, origin: str, groups: np.ndarray | None = None) -> None:
        """Refuse `labels` that could not prove a promise even if the model were right on them all."""
        groups, wants = np.arange(len(labels)) if groups is None else groups, []
        if self.error is not None:
            wants.append((f"an error of at most {100 * self.error:g}%", "", groups, self.error))
        for name, recall in self.recall.items():
            own = groups[labels == self.classes.index(name)]
            wants.append((f"a recall of {100 * recall:g}%", f" of the class {name!r}", own, 1 - recall))
        for promise, kind, own, rate in wants:
            if (needed := trials_needed(rate, 1 - self.confidence)) is None or worth(own) < needed:
                copies = f", which count as {worth(own)} since some are near copies" * (worth(own) < len(own))
                raise DhdError(
                    f"{origin}: has {len(own)} labelled images{kind}{copies}. To promise {promise} with "
                    f"{100 * self.confidence:g}% confidence takes at least {needed or '100,000'}."
                )
        if len(labels) < _FEWEST_IMAGES:
            raise DhdError(f"{origin}: has {len(labels)} labelled images, and calibrating takes {_FEWEST_IMAGES}.")

    def rule(self, logits: Tensor, labels: np.ndarray, groups: np.ndarray | None = None) -> Calibration:
        """The rule that keeps them, which may answer nothing."""
        rule = self._thresholds(logits, labels, np.arange(len(labels)) if groups is None else groups)
        return replace(rule, temperature=fit_temperature(logits.double().numpy(), labels))

    def provable(self, logits: Tensor, labels: np.ndarray, groups: np.ndarray) -> list[dict[str, float]]:
        """Each offered `error` that could be promised beside the recalls, with the share that is then `answered`."""
        offers = []
        for error in OFFERED_ERRORS if len(labels) >= _FEWEST_IMAGES else ():
            rule = replace(self, error=error)._thresholds(logits, labels, groups)
            if rule.answered:
                offers.append({"error": error, "answered": rule.answered})
            if not rule.least_lead:
                break
        return offers

    def why_no_answers(self, logits: Tensor, labels: np.ndarray, groups: np.ndarray) -> str:
        """For a rule that answers nothing: the cause, and what would help."""
        improve = "Improve the model with adapt --learn-from, or promise less."
        if self.error is None or not replace(self, error=None)._thresholds(logits, labels, groups).answered:
            caught = " and ".join(map(repr, self.recall))
            return f"To catch that much of {caught}, every image would go to review. {improve}"
        surer = leads(logits).amax(1).argsort(descending=True)[: math.ceil(len(labels) / 2)].numpy()
        wrong = logits.argmax(1).numpy()[surer] != labels[surer]
        needed = trials_needed(self.error, 1 - self.confidence, float(wrong.mean()))
        more = needed and 2 * needed > worth(groups) and f"At that rate it takes about {2 * needed:,} labelled images."
        return (
            f"The labels do not prove an error of at most {100 * self.error:g}% for any share of the images: "
            f"{wrong.sum()} of the {len(wrong)} surest answers are wrong. {more or improve}"
        )

    def _thresholds(self, logits: Tensor, labels: np.ndarray, groups: np.ndarray) -> Calibration:
        lead, wrong, risk = leads(logits).double().numpy(), logits.argmax(1).numpy() != labels, 1 - self.confidence
        catching, answers = {}, np.ones(len(labels), bool)
        for name, recall in self.recall.items():
            own = labels == (index := self.classes.index(name))
            threshold = recall_threshold(lead[own, index], recall, risk, groups[own])
            catching[name] = threshold - _ROUNDING
            # The image that set the threshold counts as an answer, or the error would look lower than it is.
            answers &= (lead[:, index] <= threshold) | (lead[:, index] > 0)
        least: float | None = 0.0
        if self.error is not None:
            least = error_threshold(lead.max(1)[answers], wrong[answers], self.error, risk, groups[answers])
        least = NEVER if least is None else least
        rule = Calibration(1.0, least, catching, self.error, {**self.recall}, self.confidence, len(labels), 0.0)
        return replace(rule, answered=1 - float(Decision(rule, self.classes)(logits)[1].double().mean()))
