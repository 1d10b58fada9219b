"""A verdict for a reader who knows no statistics. Labels outrank whatever was judged without them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from dhd.data.images.places import without_secrets
from dhd.report.words.scores import Decision, uneven
from dhd.report.words.text import Tone, span
from dhd.scores.paired import Paired, pair

if TYPE_CHECKING:
    from dhd.judging.verdict import Verdict

_SUSPECTS_NAMED = 10
_FORGOT = "forgetting", "gain_but_forgot"
_SHARPENED = "Adapting sharpens probabilities: refit any decision threshold on them, as dhd calibrate does."
_HEADLINES = {"helped": "Adapting helped", "kept the original": "Kept the original model"}

# What another command needs in order to read the same files, and to know as much.
_KEPT = "root", "skip_bad", "image_column", "label_column", "every", "boxes", "new_classes", "shares", "witness", "goal"
_OF_A_TEACHER = "classes", "mean", "std", "teacher_size", "crop", "interpolation", "window", "transparency"


class Names(NamedTuple):
    """The files of a run, as its commands name them, and the `options` that it had, by their names in Python."""

    model: str = "M.dhd"
    targets: tuple[str, ...] = ("TARGET",)
    out: str = "N.dhd"
    labels: tuple[str, ...] = ()
    verb: str = "adapt"
    options: Mapping[str, Any] = {}

    def again(self, **changes: str) -> str:
        """The command of the run, with `changes` to its options."""
        flags = _flags({**self.options, **changes}, "module", *_KEPT, "backbone", *_OF_A_TEACHER)
        labels = [word for one in self.labels for word in ("--learn-from", one)]
        return _command([self.verb, self.model, *self.targets, "--out", self.out, *labels, *flags])

    def labelling(self) -> str:
        """The command that asks for labels."""
        model, labels = self.model if self.verb == "adapt" else self.out, (*self.labels, "labels.csv")[0]
        labels = labels if labels.lower().endswith(".csv") else "labels.csv"
        flags = _flags(self.options, *["module"] * (self.verb == "adapt"), *_KEPT)
        return _command(["label", model, *self.targets, "--labels", labels, "--out", self.out, *flags])


def _command(words: list[str]) -> str:
    return shlex.join(["dhd", *map(without_secrets, words)])


def _flags(options: Mapping[str, Any], *names: str) -> Iterator[str]:
    for name in filter(options.get, names):
        yield f"--{name.replace('_', '-')}"
        yield from () if options[name] is True else [str(options[name])]


def labelled_pair(verdict: Verdict) -> Paired | None:
    """The result against the original, if it is another model and labelled images scored both."""
    return pair(verdict.labelled.after, verdict.labelled.before) if verdict.labelled and verdict.step else None


def decide(verdict: Verdict, names: Names) -> Decision:
    """What the best evidence says. Only a goal can make that "ship"."""
    accuracy, told = _accuracy(verdict, names.out), _ask_for_shares(verdict, names)
    if verdict.decision:
        goal = f"your goal of {100 * (verdict.goal or 0):g}%"
        if verdict.decision == "ship":
            return Decision("Ship", "good", f"{accuracy} That meets {goal}, so export {names.out}.")
        if verdict.decision == "do not ship":
            step = f"{accuracy} That misses {goal}. More labels may raise it: {names.labelling()}"
            return Decision("Do not ship", "bad", step)
        step = f"{told}{accuracy} That does not yet tell whether it meets {goal}. To go on: {names.labelling()}"
        return Decision(f"Label about {verdict.labels_needed:,} more", "doubtful", step)
    if verdict.labelled or verdict.measured:
        headline, tone = _compared(verdict)
        right = (
            verdict.labelled.after.accuracy
            if verdict.labelled
            else verdict.measured and verdict.measured.accuracy.after
        )
        step = f"{accuracy} Give --goal the accuracy that you need, to be told whether to ship it."
        return Decision(f"{headline}: about {right:.0%} right", tone, step)
    headline = _HEADLINES.get(verdict.outcome, "Adapted, but the gain is not confirmed")
    if told:
        return Decision(headline, "doubtful", f"{told}Or settle it with ten labels: {names.labelling()}")
    return Decision(headline, "doubtful", f"{accuracy} Ten labels begin to tell: {names.labelling()}")


def _ask_for_shares(verdict: Verdict, names: Names) -> str:
    if not verdict.findings or verdict.findings[0].name != "unknown_shares":
        return ""
    command = names.again(shares="equal")
    return f"If the classes are about equally common, or you can name their shares (good=0.98): {command}\n"


def _accuracy(verdict: Verdict, out: str) -> str:
    if verdict.labelled:
        right, interval = verdict.labelled.after.accuracy, verdict.labelled.after.accuracy_interval
    elif verdict.measured and verdict.accuracy_interval:
        right, interval = verdict.measured.accuracy.after, verdict.accuracy_interval.after
    else:
        return f"How often {out} is right is unknown without labels."
    short = verdict.measured.shortfall if verdict.measured else 0
    unseen = f" On images that it has not seen, expect about {100 * short:.0f} points less." * (short >= 0.005)
    return f"{out} is right on about {right:.0%} of these images, and very likely on {span(interval, '.0%')}.{unseen}"


def _compared(verdict: Verdict) -> tuple[str, Tone]:
    if not (paired := labelled_pair(verdict)):
        return _HEADLINES.get(verdict.outcome, "No sure change"), "neutral"
    assert verdict.labelled is not None
    low, high = paired.difference_interval
    if high < 0:
        return "Adapting made it worse", "bad"
    if low <= 0:
        return "Your labels show no sure gain" if paired.difference > 0 else "Your labels show no gain", "doubtful"
    if any(one.name in _FORGOT for one in verdict.findings):
        return "Adapting raised accuracy, but forgot some of the source", "doubtful"
    if uneven(verdict.labelled.after, paired):
        return "Adapting raised accuracy, but some classes paid", "doubtful"
    return "Adapting helped", "neutral"


def further_advice(verdict: Verdict, names: Names) -> Iterator[str]:
    """What else to do, about the backbone, the labels that a run learnt from, and its probabilities."""
    if measured := verdict.measured:
        if other := measured.alternative:
            yield (
                f"On new images {other.backbone} would be right on about {other.accuracy.after:.0%}, against this "
                f"model's {other.accuracy.before:.0%}. It takes {other.milliseconds.after:.3g} ms an image here, "
                f"against {other.milliseconds.before:.3g}. To move onto it: {names.again(backbone=other.backbone)}"
            )
        yield f"About {measured.labels_to_halve:,} more labels would halve the uncertainty."
        for one in measured.suspects[:_SUSPECTS_NAMED]:
            yield f"Check {one.image}: it is labelled {one.label!r}, and looks like {one.likely!r}. The label was kept."
        if len(measured.suspects) > _SUSPECTS_NAMED:
            yield f"In all, {len(measured.suspects)} labels look wrong. --json names them all."
    if verdict.step and names.verb == "adapt":
        yield _SHARPENED
