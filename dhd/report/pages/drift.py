"""Gathering what a report on drift shows. Imports no torch."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dhd.drift.alarm import Drift
from dhd.drift.reference import UNFAMILIAR
from dhd.files import StrPath
from dhd.model.predictions import Classifier, Predictions
from dhd.report.parts.content import Chart, Charts, Content, Example, Gallery, Group, Number, Table, WorstClass
from dhd.report.parts.history import Batch
from dhd.report.parts.page import write_page
from dhd.report.parts.scores import ON_THE_FIRST_SCREEN
from dhd.report.parts.subject import model_name
from dhd.report.parts.thumbnails import Album
from dhd.report.words.scores import Decision
from dhd.report.words.text import counted, figure

_EACH_SIDE, _PLOTTED, _LISTED, _CLASSES_PLOTTED = 12, 1000, 10, 5
_NOTABLE_SHARE = 3 * (1 - UNFAMILIAR)
_USUAL = f"About {1 - UNFAMILIAR:.0%} are usual."


def report_drift(
    path: StrPath, model: Classifier, result: Drift, seen: Predictions, album: Album, history: Sequence[Batch]
) -> None:
    """Write the page for the `result` on the album's images, and for the `history` that ends with them."""
    decision, strangest = _decide(result), np.argsort(-seen.drift, kind="stable")
    mean = f"The mean drift is {result.score:.2f}, where 0.5 is familiar and its limit is {result.threshold:.2f}."
    limit = f" The limit is {result.unfamiliar_threshold:.0%}."
    alarms = f"{sum(batch.drifted for batch in history):,} of {len(history):,}"
    content = Content(
        title="Drift report",
        headline=decision.headline,
        summary=f"What has changed: {', '.join(result.causes)}." * bool(result.causes),
        tone=decision.tone,
        subject={"Model": model_name(model), "Data": album.name},
        evidence=Number("Unfamiliar images", figure(result.unfamiliar_share, ".0%"), note=f"{_USUAL}{limit} {mean}"),
        worst=_worst_class(seen, strangest, album),
        advice=[decision.step],
        numbers=[
            Number("Mean confidence", figure(float(seen.confidence.mean()))),
            *[Number("Batches that raised the alarm", alarms, note="In the whole history.")] * bool(history),
        ],
        remarks=["Drift needs no labels, so it cannot say what a change costs in accuracy. dhd evaluate can."],
        classes=seen.classes,
        galleries=[_side_by_side(seen, strangest, album)],
        curves=_curves(history) if history else None,
        tables=[_latest(history)] if history else [],
        shares={"These images": list(result.class_shares.values())},
        drift={"These images": seen.drift},
    )
    write_page(path, content)


def _decide(result: Drift) -> Decision:
    if result.drifted:
        step = (
            "If the pictures show a fault of the camera or the light, mend that. If not, label about 50 of them "
            "(dhd suggest), and adapt with --learn-from."
        )
        return Decision("The images have drifted", "bad", step)
    if result.too_few:
        return Decision("Too few images to tell", "doubtful", "Check a larger batch, of about 100 images.")
    if result.unfamiliar_share > _NOTABLE_SHARE:
        step = "Look at the least familiar images below, and check a larger batch."
        return Decision("No alarm, but many images are unfamiliar", "doubtful", step)
    return Decision("No sign of drift", "good", "Nothing for now. Check the next batch in the same way.")


def _worst_class(seen: Predictions, strangest: np.ndarray, album: Album) -> WorstClass:
    """The predicted class with the most unfamiliar images, or else that of the least familiar one."""
    labels = seen.labels
    unfamiliar = Counter(labels[at] for at in strangest if seen.drift[at] > UNFAMILIAR)
    name = max(unfamiliar, key=unfamiliar.__getitem__, default=labels[strangest[0]])
    own = [at for at in strangest if labels[at] == name]
    note = f"Unfamiliar: {unfamiliar[name]:,} of the {counted(len(own), 'image')} predicted as it."
    return WorstClass("Least familiar class", name, note, _examples(own[:ON_THE_FIRST_SCREEN], seen, album))


def _side_by_side(seen: Predictions, strangest: np.ndarray, album: Album) -> Gallery:
    least = strangest[: min(_EACH_SIDE, (len(seen) + 1) // 2)]
    most = strangest[len(least) :][::-1][:_EACH_SIDE]
    note = "Both sides come from this batch. Under each image are its predicted class and its drift, from 0 to 1."
    note += " Even the most familiar of them are unfamiliar." * bool(seen.drift.min() > UNFAMILIAR)
    sides = {"Least familiar": least, "Most familiar": most}
    groups = [Group(_examples(side.tolist(), seen, album), title) for title, side in sides.items()]
    return Gallery("familiar", "The least familiar images, beside familiar ones", note, groups, beside=True)


def _examples(indices: Sequence[int], seen: Predictions, album: Album) -> list[Example]:
    labels = seen.labels
    return [album.example(int(at), labels[at], f"{seen.drift[at]:.2f}") for at in indices]


def _curves(history: Sequence[Batch]) -> Charts:
    batches = list(enumerate(history, start=1))[-_PLOTTED:]

    def line(column: str, alarms_only: bool = False) -> list[tuple[float, float]]:
        return [(number, getattr(batch, column)) for number, batch in batches if batch.drifted or not alarms_only]

    totals: Counter[str] = Counter()
    for _, batch in batches:
        totals.update(batch.class_shares)
    commonest = [name for name, _ in totals.most_common(_CLASSES_PLOTTED)]
    shares = {name: [(number, batch.class_shares.get(name, 0)) for number, batch in batches] for name in commonest}
    charts = [
        Chart(
            "Unfamiliar images", {"unfamiliar": line("unfamiliar_share")}, _USUAL, percent=True,
            alarms=line("unfamiliar_share", True),
        ),
        Chart(
            "Mean drift", {"its limit": line("threshold"), "mean": line("score")}, "Familiar images average 0.5.",
            level=0.5, alarms=line("score", True),
        ),
        Chart("Class shares", shares, "As predicted, for the commonest classes.", percent=True),
    ]  # fmt: skip
    note = f"Batch {batches[0][0]:,} is from {batches[0][1].time}, and batch {len(history):,} is this one."
    return Charts("Over time", "batch", charts, f"{note} A red ring marks a batch that raised the alarm.")


def _latest(history: Sequence[Batch]) -> Table:
    rows = [("batch", "drifted", "unfamiliar", "what changed", "images", "data", "time", "model")]
    for number, one in list(enumerate(history, start=1))[: -_LISTED - 1 : -1]:
        verdict = "yes" if one.drifted else "no", figure(one.unfamiliar_share, ".0%"), one.causes or "-"
        rows.append((f"{number:,}", *verdict, f"{one.n:,}", one.data, one.time, one.model))
    return Table("history", "The latest batches", "The newest comes first, and the history's file has them all.", rows)
