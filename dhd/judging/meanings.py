"""What each finding means if it is the one that decides, and its words."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dhd.diagnostics.verdict import Finding, Outcome


class Meaning(NamedTuple):
    """Both texts are filled in from the finding. `on_a_stream` is a stream's whole outcome.

    A finding without an `outcome` objects to the run. Only a `trusted` run makes its target familiar.
    """

    reason: str
    on_a_stream: str = ""
    outcome: Literal["helped", "unsure"] | None = None
    trusted: bool = False


_TALLY = "a label-free vote favours the adapted model on {won} images and the original on {lost}"
_TOO_SMALL = f"the gain is too small to be sure of: {_TALLY}"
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
    "no_harm": Meaning("there is no sign of harm", "no sign of harm", outcome="unsure", trusted=True),
}


def outcome(findings: Sequence[Finding], selects: bool) -> Outcome:
    """A run that `selects` returns the original on any objection."""
    return _MEANINGS[findings[0].name].outcome or ("kept the original" if selects else "unsure")


def trusted(findings: Sequence[Finding]) -> bool:
    """Whether the run is sound beyond doubt, however little it gained."""
    return _MEANINGS[findings[0].name].trusted


def sentence(finding: Finding) -> str:
    """The finding as the reason for a verdict."""
    text = _MEANINGS[finding.name].reason.format(score=finding.score, **finding.details)
    return f"{text[0].upper()}{text[1:]}."


def stream_outcome(findings: Sequence[Finding]) -> str:
    """A few words for a stream's history."""
    if not findings:
        return "saw no images"
    return _MEANINGS[findings[0].name].on_a_stream.format(score=findings[0].score, **findings[0].details)
