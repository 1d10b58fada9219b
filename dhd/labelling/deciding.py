"""From labelled images and the promises that are asked for, to a model's decision rule."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from dhd.errors import DhdError, did_you_mean
from dhd.model.calibration import NEVER, Calibration, Decision, leads
from dhd.scores.promises import error_threshold, recall_threshold, trials_needed
from dhd.scores.temperature import fit_temperature

_FEWEST_IMAGES = 20
# Another device or format rounds otherwise, and must still catch the image that set a threshold.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Promises:
    """At most `error` of the answers wrong, and `recall` of some of the `classes` caught, each with `confidence`."""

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

    def check_enough(self, labels: np.ndarray, origin: str) -> None:
        """Refuse `labels` that could not prove a promise even if the model were right on them all."""
        wants = []
        if self.error is not None:
            wants.append((f"an error of at most {100 * self.error:g}%", "", len(labels), self.error))
        for name, recall in self.recall.items():
            count = int((labels == self.classes.index(name)).sum())
            wants.append((f"a recall of {100 * recall:g}%", f" of the class {name!r}", count, 1 - recall))
        for promise, kind, count, rate in wants:
            if (needed := trials_needed(rate, 1 - self.confidence)) is None or count < needed:
                raise DhdError(
                    f"{origin}: has {count} labelled images{kind}. To promise {promise} with "
                    f"{100 * self.confidence:g}% confidence takes at least {needed or '100,000'}."
                )
        if len(labels) < _FEWEST_IMAGES:
            raise DhdError(f"{origin}: has {len(labels)} labelled images, and calibrating takes {_FEWEST_IMAGES}.")

    def rule(self, logits: Tensor, labels: np.ndarray) -> Calibration:
        """The rule that keeps them, from the `logits` of images with those `labels`."""
        lead, right, risk = leads(logits).double().numpy(), logits.argmax(1).numpy() == labels, 1 - self.confidence
        catching, candidates = {}, np.ones(len(labels), bool)
        for name, recall in self.recall.items():
            index = self.classes.index(name)
            threshold = recall_threshold(lead[labels == index, index], recall, risk)
            catching[name] = threshold - _ROUNDING
            # The image that set the threshold counts as an answer, or the error would look lower than it is.
            candidates &= (lead[:, index] <= threshold) | (lead[:, index] > 0)
        least = self._least_lead(lead.max(1)[candidates], ~right[candidates])
        temperature = fit_temperature(logits.double().numpy(), labels)
        rule = Calibration(temperature, least, catching, self.error, {**self.recall}, self.confidence, len(labels), 0.0)
        return replace(rule, answered=1 - float(Decision(rule, self.classes)(logits)[1].double().mean()))

    def _least_lead(self, scores: np.ndarray, wrong: np.ndarray) -> float:
        if self.error is None:
            return 0.0
        risk = 1 - self.confidence
        if len(scores) and (threshold := error_threshold(scores, wrong, self.error, risk)) is not None:
            return threshold
        surer = wrong[np.argsort(-scores)[: math.ceil(len(scores) / 2)]]
        needed = trials_needed(self.error, risk, float(surer.mean())) if len(surer) else None
        advice = "Allow more errors, or improve the model with adapt --learn-from."
        if needed and 2 * needed > len(scores):
            advice = f"At that rate it takes about {2 * needed:,} labelled images."
        warnings.warn(
            f"The labels do not prove an error of at most {100 * self.error:g}% for any share of the images, so every "
            f"image goes to review: {surer.sum()} of the {len(surer)} surest answers are wrong. {advice}",
            stacklevel=1,
        )
        return NEVER
