"""What each finding means if it is the one that decides, and its words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # The command line imports this as it starts.
    from dhd.judging.verdict import Finding, Outcome


class Meaning(NamedTuple):
    """Both texts are filled in from the finding. `on_a_stream` is a stream's whole outcome.

    A finding without an `outcome` objects to the run. Only a `trusted` run makes its target familiar.
    """

    reason: str
    on_a_stream: str = ""
    outcome: Literal["helped", "unsure"] | None = None
    trusted: bool = False


class Doubt(NamedTuple):
    """Every doubt withholds the estimate. One that `unsettles` also withholds "helped", and the run's trust."""

    reason: str
    unsettles: bool = True
    unreliable: bool = False


_TALLY = "a label-free vote favours the adapted model on {won} images and the original on {lost}"
_TOO_SMALL = f"the gain is too small to be sure of: {_TALLY}"
_LABELS = "of {labels} labelled images, the adapted model alone is right on {mended} and the original on {broken}"
_MEANINGS = {
    "too_few_images": Meaning(
        "{score} images are too few to tell a gain from a loss, which takes about {needed}", "too few images to judge"
    ),
    "no_shift": Meaning("the target has not shifted: its classes lie where the source's do"),
    "misleading_clusters": Meaning(
        "the target seems to cluster by something other than class: its clusters contradict {score:.0%} of "
        "the predictions, of which about {wrong:.0%} seem wrong"
    ),
    "collapse": Meaning(
        "the adapted model collapsed: it gave up much of the class {class!r}", "gave up much of the class {class!r}"
    ),
    "forgetting": Meaning(
        "the adapted model forgot the source: {score} more of {check_images} check images are wrong",
        "forgot the source, with {score} more of {check_images} check images wrong",
    ),
    "unchecked_rare_class": Meaning(
        "all but {score} of {images} images seem to be of the class {class!r}, and it takes about {needed} others "
        "to tell that a rare class has not suffered"
    ),
    "no_gain": Meaning(f"nothing was better: {_TALLY}"),
    "likely_gain": Meaning(_TOO_SMALL, outcome="unsure"),
    "small_gain": Meaning(_TOO_SMALL, outcome="unsure", trusted=True),
    "clear_gain": Meaning(_TALLY, outcome="helped", trusted=True),
    "measured_gain": Meaning(_LABELS, outcome="helped", trusted=True),
    "gain_but_forgot": Meaning(f"it is better here, but forgot some of the source: {_LABELS}", outcome="unsure"),
    "measured_loss": Meaning(f"the labels show a loss: {_LABELS}"),
    "measured_alike": Meaning(f"the labels cannot tell the two apart: {_LABELS}", outcome="unsure", trusted=True),
    "measured_poor": Meaning(f"the labels show no sure gain, and many mistakes: {_LABELS}", outcome="unsure"),
    "nothing_to_measure": Meaning("every label had taught the original already, so none can judge", outcome="unsure"),
    "no_harm": Meaning("there is no sign of harm", "no sign of harm", outcome="unsure", trusted=True),
}
_DOUBTS = {
    "far_shift": Doubt("the images have moved further from the source than its classes lie apart", unreliable=True),
    "mostly_wrong": Doubt("most of its answers seem to be wrong", unreliable=True),
    "often_wrong": Doubt("over a quarter of its answers seem to be wrong", unsettles=False, unreliable=True),
    "lost_confidence": Doubt("it is far less sure than on its source", unsettles=False, unreliable=True),
    "estimators_disagree": Doubt("it is sure of many answers that the vote contradicts", False, unreliable=True),
    "assumed_shares": Doubt(
        "the predictions crowded into few classes, so the vote leant on the source's class shares. "
        "If the target really is so lopsided, use the original"
    ),
    "missing_classes": Doubt("no image is given the class {classes}: the target lacks it, or the model misses it"),
    "other_shares": Doubt("the predicted class shares are far from the source's, so no accuracy is estimated"),
    "lopsided": Doubt("the predictions crowd into few classes: the target is like that, or the model fails on it"),
    "unmeasured_shift": Doubt("the batches were too small to measure the shift"),
    "no_scale": Doubt(
        "no accuracy is estimated, since the model has been adapted before or has too few held-out source images", False
    ),
    "no_source": Doubt("the model has seen no source, so neither its accuracy nor any forgetting is known", False),
    "small_target": Doubt("{score} images are too few to be sure or to estimate accuracy, which takes {needed}"),
}
_MOST_CLASSES_NAMED = 20


def outcome(findings: Sequence[Finding], selects: bool) -> Outcome:
    """A run that `selects` returns the original on any objection."""
    decided = _MEANINGS[findings[0].name].outcome
    if decided is None and selects:
        return "kept the original"
    return "helped" if decided == "helped" and trusted(findings) else "unsure"


def trusted(findings: Sequence[Finding]) -> bool:
    """Whether the run is sound beyond doubt, however little it gained."""
    return _MEANINGS[findings[0].name].trusted and not any(_DOUBTS[one.name].unsettles for one in doubts(findings))


def trusted_on_a_stream(findings: Sequence[Finding]) -> bool:
    """A stream's referee shows no gain, so any doubt counts against it."""
    return trusted(findings) and not doubts(findings)


def doubts(findings: Sequence[Finding]) -> list[Finding]:
    """Those that stand against an estimate."""
    return [finding for finding in findings if finding.name in _DOUBTS]


def unreliable(findings: Sequence[Finding]) -> bool:
    """Whether the model that went in seems to fail on the target."""
    return any(_DOUBTS[finding.name].unreliable for finding in doubts(findings))


def reason(findings: Sequence[Finding]) -> str:
    """A sentence for the finding that decided, one if the original looks unreliable, and one for each other doubt."""
    failing = [_words(one) for one in doubts(findings) if _DOUBTS[one.name].unreliable]
    others = [_words(one) for one in doubts(findings) if not _DOUBTS[one.name].unreliable]
    warning = [f"the original model looks unreliable here, so no accuracy is estimated: {', and '.join(failing[:2])}"]
    return " ".join(
        f"{text[0].upper()}{text[1:]}." for text in [_words(findings[0]), *warning[: len(failing)], *others]
    )


def stream_outcome(findings: Sequence[Finding]) -> str:
    """A few words for a stream's history."""
    if not findings:
        return "saw no images"
    words = _MEANINGS[findings[0].name].on_a_stream.format(score=findings[0].score, **findings[0].details)
    return f"{words}, but the model looks unreliable here" if unreliable(findings) else words


def _words(finding: Finding) -> str:
    names = finding.details.get("classes", [])
    shown = " or ".join(map(repr, names[:_MOST_CLASSES_NAMED])) + " or others" * (len(names) > _MOST_CLASSES_NAMED)
    meaning = _DOUBTS.get(finding.name) or _MEANINGS[finding.name]
    return meaning.reason.format(score=finding.score, **{**finding.details, "classes": shown})
