"""An offline run's verdict, from its findings and the figures that a reader wants beside them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from dhd.errors import DhdError
from dhd.judging.referee import Candidate
from dhd.judging.verdict import Change, Finding, Measured, Outcome, Ruling, Verdict
from dhd.scores.paired import Z_95
from dhd.scores.weighted import ONCE, WATCHED, interval, labels_to_decide

_HELPED = "clear_gain", "measured_gain"
# Nothing objects to a run with one of these, so its target becomes familiar.
_SOUND = *_HELPED, "unconfirmed_gain", "disputed_gain", "measured_alike", "no_harm"
_USUAL_LABELS = 50


def outcome(findings: Sequence[Finding], selects: bool) -> Outcome:
    """A run that `selects` returns the original on any objection."""
    if findings[0].name in _HELPED:
        return "helped"
    objection = findings[0].name not in (*_SOUND, "gain_but_forgot", "nothing_to_measure")
    return "kept the original" if objection and selects else "unsure"


def trusted(findings: Sequence[Finding]) -> bool:
    """Whether the run is sound, however little it gained."""
    return bool(findings) and findings[0].name in _SOUND


def summarise(
    outcome: Outcome, reason: str, findings: tuple[Finding, ...], seen: Change[Candidate], drift: Change[float]
) -> Verdict:
    """For the models that went in and came out, as they were `seen` on the probe."""
    evidence, before, after = seen.after.evidence, seen.before.outputs.predicted, seen.after.outputs.predicted
    classes, checks, measured = evidence.classes, evidence.check_images, evidence.measured
    shares = ((one.bincount(minlength=len(classes)) / len(one)).tolist() for one in (before, after))
    return Verdict(
        outcome=outcome,
        reason=reason,
        step=seen.after.step,
        images=evidence.images,
        changed=float((after != before).float().mean()),
        class_shares=Change(*(dict(zip(classes, one, strict=True)) for one in shares)),
        drift=drift,
        source_accuracy=Change(*(one / checks for one in vars(evidence.check_correct).values())) if checks else None,
        check_images=checks,
        findings=findings,
        measured=measured,
        accuracy_interval=_intervals(measured) if measured else None,
    )


def _intervals(measured: Measured) -> Change[tuple[float, float]]:
    shares = vars(measured.accuracy).values()
    return Change(*(interval(share, measured.effective_labels, _sigmas(measured)) for share in shares))


def _sigmas(measured: Measured) -> float:
    return WATCHED if measured.watched else ONCE


def check_goal(goal: float | None) -> None:
    """Refuse one that is no accuracy."""
    if goal is not None and not 0 < goal < 1:
        raise DhdError(f"The goal is an accuracy between 0 and 1, such as 0.9, and not {goal}.")


def decided(verdict: Verdict, goal: float | None) -> Verdict:
    """With the decision on a `goal`, by the best evidence. It is about new images, so any shortfall on those counts."""
    if goal is None:
        return verdict
    if verdict.labelled:
        scores, sigmas = verdict.labelled.after, Z_95
        accuracy, span, labels, worth = scores.accuracy, scores.accuracy_interval, scores.n, float(scores.effective_n)
    elif verdict.measured and verdict.accuracy_interval:
        accuracy, span = verdict.measured.accuracy.after, verdict.accuracy_interval.after
        labels, worth, sigmas = verdict.measured.labels, verdict.measured.effective_labels, _sigmas(verdict.measured)
    else:
        return replace(verdict, goal=goal, decision="label more", labels_needed=_USUAL_LABELS)
    wanted = goal + (verdict.measured.shortfall if verdict.measured else 0)
    decision, needed = ruling(accuracy, span, wanted, labels, worth, sigmas)
    return replace(verdict, goal=goal, decision=decision, labels_needed=needed)


def ruling(
    accuracy: float, span: tuple[float, float], goal: float, labels: int, worth: float, sigmas: float
) -> tuple[Ruling, int | None]:
    """What an interval of so many `sigmas` decides, or else about how many more labels it takes."""
    if span[0] >= goal or span[1] < goal:
        return "ship" if span[0] >= goal else "do not ship", None
    return "label more", further_labels(labels, labels_to_decide(accuracy, goal, sigmas) / worth)


def further_labels(labels: int, growth: float) -> int:
    """In tens. Labels raise the accuracy too, so it is best to look again once their number has doubled."""
    return max(10, min(10 * math.ceil(labels * (growth - 1) / 10), max(_USUAL_LABELS, labels)))
