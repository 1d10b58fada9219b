"""A verdict for a reader who will not open the documentation. Labels outrank whatever was judged without them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhd.judging.meanings import doubts, unreliable
from dhd.report.words.scores import Decision, uneven
from dhd.scores.paired import Paired, pair

if TYPE_CHECKING:
    from dhd.judging.verdict import Verdict

_SUSPECTS_NAMED = 10
_HARMS = "collapse", "forgetting", "gain_but_forgot"
_SHARPENED = "Adapting sharpens probabilities: refit any decision threshold on them, as dhd calibrate does."
_USE_IT = "Use the adapted model for images like these."
_LABEL = "label about 50 of the images (dhd suggest), and adapt again with --learn-from."


def labelled_pair(verdict: Verdict) -> Paired | None:
    """The result against the original, if it is another model and labelled images scored both."""
    return pair(verdict.labelled.after, verdict.labelled.before) if verdict.labelled and verdict.step else None


def decide(verdict: Verdict) -> Decision:
    """What the best evidence says."""
    if paired := labelled_pair(verdict):
        return _by_labelled_images(verdict, paired)
    if verdict.outcome == "kept the original":
        return _kept(verdict)
    if verdict.outcome == "helped" and unreliable(verdict.findings):
        step = f"The original looks unreliable here, so the result may still be poor. Before you deploy it, {_LABEL}"
        return Decision("Adapting helped, but perhaps not enough", "doubtful", step)
    if verdict.outcome == "helped" and not (verdict.measured or verdict.estimated_accuracy):
        step = f"Its accuracy is unknown, and could be poor. Before you deploy it, {_LABEL}"
        return Decision("Adapting seems to have helped", "doubtful", step)
    if verdict.outcome == "helped":
        confirm = " To confirm the gain, score both models on about 100 labelled images (dhd evaluate --against)."
        return Decision("Adapting helped", "good", _USE_IT + confirm * (not verdict.measured))
    step = f"Before you deploy the adapted model, {_LABEL}"
    if verdict.measured:
        step = "Label more images (dhd suggest --learn-from), and adapt again with all the labels."
    elif unreliable(verdict.findings):
        step = f"Do not rely on this model for these images yet: {_LABEL}"
    return Decision("Unsure whether adapting helped", "doubtful", step)


def _by_labelled_images(verdict: Verdict, paired: Paired) -> Decision:
    assert verdict.labelled is not None
    scores, (low, high) = verdict.labelled.after, paired.difference_interval
    if high < 0:
        return Decision("Adapting made it worse", "bad", "Keep the original model, and do not deploy the adapted one.")
    if paired.difference <= 0:
        step = f"Stay with the original model. To do better, {_LABEL}"
        return Decision("Your labels show no gain", "doubtful", step)
    if low <= 0:
        step = "To settle it, score both models on more labelled images (dhd evaluate --against)."
        return Decision("Your labels show no sure gain", "doubtful", step)
    if any(one.name in _HARMS for one in verdict.findings):
        step = "Before you deploy it, check each class here and on source images (dhd evaluate --against)."
        return Decision("Adapting raised accuracy, but did harm too", "doubtful", step)
    if uneven(scores, paired):
        step = "Mean class accuracy fell. Use the adapted model only if the classes that it lost matter less to you."
        return Decision("Adapting raised accuracy, but some classes paid", "doubtful", step)
    return Decision("Adapting helped", "good", _USE_IT)


def _kept(verdict: Verdict) -> Decision:
    headline, step = "Kept the original model", "There is nothing new to deploy."
    if verdict.labelled or verdict.measured:
        return Decision(headline, "neutral", f"{step} If this accuracy is too low, label more images (dhd suggest).")
    if unreliable(verdict.findings):
        step = f"Do not rely on this model for these images yet: {_LABEL}"
        return Decision(f"{headline}, which looks unreliable here", "doubtful", step)
    return Decision(headline, "neutral", step + f" To settle the doubts, {_LABEL}" * bool(doubts(verdict.findings)))


def further_advice(verdict: Verdict) -> Iterator[str]:
    """What else to do, about the labels that a run learnt from and about its probabilities."""
    if measured := verdict.measured:
        yield f"About {measured.labels_to_halve:,} more labels would halve the interval (dhd suggest --learn-from)."
        for one in measured.suspects[:_SUSPECTS_NAMED]:
            yield f"Check {one.image}: it is labelled {one.label!r}, and looks like {one.likely!r}. The label was kept."
        if len(measured.suspects) > _SUSPECTS_NAMED:
            yield f"In all, {len(measured.suspects)} labels look wrong. --json names them all."
    if verdict.step:
        yield _SHARPENED
