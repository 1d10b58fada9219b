"""Gathering what a stream's report shows: counts and curves, and nothing of any one image."""

from typing import Any

from dhd.diagnostics.online import Tally
from dhd.files import StrPath
from dhd.model.model import Model
from dhd.report.content import Content, FeatureMap, Number
from dhd.report.page import write_page


def report_stream(
    path: StrPath, model: Model, tally: Tally, figures: dict[str, Any], maps: dict[str, FeatureMap], trusted: bool
) -> None:
    """Write the page for `model`, which the stream has just given. `figures` are those that the command prints."""
    record, curves, scored = model.history[-1], tally.curves, "online_accuracy" in figures
    summary = f"The method {record['method']} predicted each batch {figures['predicts']} learning from it."
    summary += " It kept a buffer of target images while it ran." if figures["keeps_images"] else " It kept no image."
    advice = ["Without labels a stream shows only collapse and forgetting, not a gain. Score some labelled images."]
    accuracy = {}
    if scored:
        accuracy = {"Recent images": curves["accuracy"].points(), "Unadapted, so far": curves["unadapted"].running()}
        accuracy["So far"] = curves["accuracy"].running()
    worse = scored and figures["online_accuracy"] < figures["unadapted_accuracy"]
    content = Content(
        title="Stream report",
        headline=f"{tally.images:,} images: {record['outcome']}",
        summary=summary,
        classes=model.classes,
        tone="neutral" if trusted and not worse else "doubtful",
        numbers=_numbers(tally, figures),
        advice=["The first model did better on these labels."] * worse + advice * (not scored),
        x_label="images seen",
        online_accuracy=accuracy,
        scores={"mean confidence": curves["confidence"].points()},
        losses={name: curve.points() for name, curve in tally.losses.items()},
        maps=maps,
        drift_curves={"Mean drift": curves["drift"].points()},
        shares={"Source": model.profile.shares.tolist(), "Stream": (tally.predicted / tally.images).tolist()},
        confusions={"Online predictions": tally.confusion} if scored else {},
        facts={
            "Method": record["method"],
            "Seed": record["seed"],
            "Backbone": model.encoder.architecture.name + f" ({record['backbone']})" * model.encoder.pretrained,
            "Settings": ", ".join(f"{name}={value}" for name, value in record["settings"].items()),
        },
    )
    write_page(path, content)


def _numbers(tally: Tally, figures: dict[str, Any]) -> list[Number]:
    numbers = []
    if "online_accuracy" in figures:
        online, unadapted = (f"{figures[name]:.1%}" for name in ("online_accuracy", "unadapted_accuracy"))
        numbers.append(Number("Online accuracy", online, before=unadapted, note="Each image, as it passed."))
        numbers.append(Number("Mean class accuracy", f"{figures['mean_class_accuracy']:.1%}", note="Also online."))
    if "one_pass_accuracy" in figures:
        note = "The result, on the whole stream again."
        numbers.append(Number("One-pass accuracy", f"{figures['one_pass_accuracy']:.1%}", note=note))
    confidence, drift = (tally.curves[name].running()[-1][1] for name in ("confidence", "drift"))
    note = "Against the domains known at the start. Familiar images average 0.5."
    return [*numbers, Number("Mean confidence", f"{confidence:.1%}"), Number("Mean drift", f"{drift:.2f}", note=note)]
