"""Gathering what a stream's report shows: counts and curves, and nothing of any one image."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dhd.files import StrPath
from dhd.model.model import Model
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Chart, Charts, Content, FeatureMap, Number, WorstClass
from dhd.report.parts.page import write_page
from dhd.report.parts.runs import ABOUT_LOSSES, loss_charts, run_facts, source_shares
from dhd.report.parts.subject import data_name, model_name
from dhd.report.words.scores import Decision
from dhd.report.words.text import UNAVAILABLE, counted, figure
from dhd.scores.metrics import scores_of_counts
from dhd.scores.online import Tally
from dhd.scores.paired import paired_interval

_NOTHING_NEW = "The result has the first model's weights, so there is nothing new to deploy."
_SCORE_BOTH = "score it against the first model on labelled images (dhd evaluate --against)."


def report_stream(
    path: StrPath, first: Model, model: Model, origin: str, tally: Tally, figures: dict[str, Any], *,
    maps: dict[str, FeatureMap], trusted: bool,
) -> None:  # fmt: skip
    """Write the page for `model`, which a stream from `origin` made of the `first`. The command prints `figures`."""
    record = model.history[-1]
    kept = "It kept a buffer of target images while it ran." if figures["keeps_images"] else "It kept no image."
    harms = "collapse and forgetting" if first.source.memory.check.any() else "a collapse"
    content = Content(
        title="Stream report",
        headline=record["outcome"][0].upper() + record["outcome"][1:],
        summary=f"Without labels a stream can show {harms}, but not a gain.",
        tone="neutral" if trusted else "doubtful",
        subject={"Model": model_name(first), "Data": data_name(origin, tally.images)},
        evidence=Number("Online accuracy", UNAVAILABLE, note="The stream had no labels."),
        worst=WorstClass("Worst class", None, "It is unavailable without labels."),
        advice=[f"Before you deploy the result, {_SCORE_BOTH}"],
        numbers=list(_numbers(tally, figures)),
        remarks=[f"The method {record['method']} predicted each batch {figures['predicts']} learning from it. {kept}"],
        classes=model.classes,
        curves=Charts("How the run went", "images seen", list(_charts(tally)), ABOUT_LOSSES * bool(tally.losses)),
        shares={**source_shares(model), "Stream": (tally.predicted / tally.images).tolist()},
        maps=maps,
        facts=run_facts(model),
    )
    if tally.confusion.any():
        content = _with_scores(content, tally, record["outcome"], trusted)
    write_page(path, content if record["step"] else replace(content, advice=[_NOTHING_NEW]))


def _with_scores(content: Content, tally: Tally, outcome: str, trusted: bool) -> Content:
    """Labels outrank what the stream could tell without them."""
    n, right = int(tally.confusion.sum()), int(tally.confusion.trace())
    decision = decide_on_a_stream(right, tally.unadapted_correct, n, trusted)
    per_class, confusion = scores_of_counts(tally.confusion, content.classes)
    worst = score_parts.worst_class(per_class, confusion)
    label, note = f"Online accuracy on {counted(n, 'image')}", "The first model's, and then the stream's as it learnt."
    return replace(
        content,
        headline=decision.headline,
        summary=f"Judged without the labels: {outcome}.",
        tone=decision.tone,
        evidence=Number(label, figure(right / n), figure(tally.unadapted_correct / n), note),
        worst=replace(worst, note=f"{worst.note} A stream's page shows no image: dhd evaluate --report does."),
        advice=[decision.step],
        confusions={"Online predictions": confusion},
        tables=[score_parts.class_table(per_class, confusion)],
    )


def decide_on_a_stream(right: int, unadapted: int, n: int, trusted: bool) -> Decision:
    """From how many of `n` labelled images the stream and the first model got right.

    Only those totals are kept, so this takes the widest interval: that of two models which share the fewest answers.
    """
    fixed, broken = min(right, n - unadapted), min(unadapted, n - right)
    low, high = paired_interval(fixed, broken, n)
    if high < 0:
        return Decision("Learning made it worse", "bad", "Keep the first model, and do not deploy the result.")
    if right <= unadapted:
        return Decision("Your labels show no gain", "doubtful", "Stay with the first model.")
    if low <= 0:
        step = f"Before you deploy the result, {_SCORE_BOTH}"
        return Decision("Your labels show no sure gain", "doubtful", step)
    if not trusted:
        step = "Before you deploy the result, check each class here and on source images (dhd evaluate --against)."
        return Decision("Learning raised accuracy, but a doubt remains", "doubtful", step)
    return Decision("Learning helped", "neutral", f"To measure the result, {_SCORE_BOTH}")


def _numbers(tally: Tally, figures: dict[str, Any]) -> Iterator[Number]:
    if "mean_class_accuracy" in figures:
        yield Number("Mean class accuracy", figure(figures["mean_class_accuracy"]), note="Online.")
    if "one_pass_accuracy" in figures:
        yield Number("One-pass accuracy", figure(figures["one_pass_accuracy"]), note="The result, on it all again.")
    confidence, drift = (tally.curves[name].running()[-1][1] for name in ("confidence", "drift"))
    yield Number("Mean confidence", figure(confidence))
    note = "Against the domains known at the start. Familiar images average 0.5."
    yield Number("Mean drift", figure(drift, ".2f"), note=note)


def _charts(tally: Tally) -> Iterator[Chart]:
    curves = tally.curves
    if tally.confusion.any():
        lines = {"Recent images": curves["accuracy"].points(), "Unadapted, so far": curves["unadapted"].running()}
        lines["So far"] = curves["accuracy"].running()
        yield Chart("Online accuracy", lines, "The predictions as they were made, while the model learnt.", True)
    yield Chart("Mean confidence", {"confidence": curves["confidence"].points()}, percent=True)
    if not math.isnan(curves["drift"].running()[-1][1]):
        yield Chart("Mean drift", {"drift": curves["drift"].points()}, "Familiar images average 0.5.", level=0.5)
    yield from loss_charts({name: curve.points() for name, curve in tally.losses.items()})
