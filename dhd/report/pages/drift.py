"""Gathering what a report on drift shows. Imports no torch."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dhd.drift.alarm import Drift
from dhd.drift.reference import UNFAMILIAR
from dhd.files import StrPath
from dhd.model.predictions import Classifier, Predictions
from dhd.report.parts.content import Content, Example, Gallery, Group, Number, WorstClass
from dhd.report.parts.history import Batch
from dhd.report.parts.page import write_page
from dhd.report.parts.scores import ON_THE_FIRST_SCREEN, site_table
from dhd.report.parts.subject import model_name
from dhd.report.parts.thumbnails import Album
from dhd.report.parts.timeline import Timeline
from dhd.report.words.drift import USUAL, site_rows, sites_sentence
from dhd.report.words.scores import Decision
from dhd.report.words.text import counted, figure

_EACH_SIDE = 12
_NOTABLE_SHARE = 3 * (1 - UNFAMILIAR)
_ABOUT_SITES = "Each is judged by itself, as if it were the whole batch."


def report_drift(
    path: StrPath, model: Classifier, result: Drift, seen: Predictions, album: Album, history: Sequence[Batch]
) -> None:
    """Write the page for the `result` on the album's images, and for the `history` that ends with them."""
    decision, strangest = _decide(result), np.argsort(-seen.drift, kind="stable")
    mean = f"The mean drift is {result.score:.2f}, where 0.5 is familiar and its limit is {result.threshold:.2f}."
    limit = f" The limit is {result.unfamiliar_threshold:.0%}."
    alarms = f"{sum(batch.drifted for batch in history):,} of {len(history):,}"
    timeline = Timeline(history) if history else None
    changed = f"What has changed: {', '.join(result.causes)}." * bool(result.causes)
    content = Content(
        title="Drift report",
        headline=decision.headline,
        summary=" ".join(filter(None, [timeline.beginning() if timeline else "", changed, sites_sentence(result)])),
        tone=decision.tone,
        subject={"Model": model_name(model), "Data": album.name},
        evidence=Number("Unfamiliar images", figure(result.unfamiliar_share, ".0%"), note=f"{USUAL}{limit} {mean}"),
        worst=_worst_class(seen, strangest, album),
        advice=[decision.step],
        sites=site_table(site_rows(result), _ABOUT_SITES),
        numbers=[
            Number("Mean confidence", figure(float(seen.confidence.mean()))),
            *[Number("Batches that raised the alarm", alarms, note="In the whole history.")] * bool(history),
        ],
        remarks=["Drift needs no labels, so it cannot say what a change costs in accuracy. dhd evaluate can."],
        classes=seen.classes,
        galleries=[_side_by_side(seen, strangest, album)],
        curves=timeline.curves() if timeline else None,
        tables=timeline.tables() if timeline else [],
        shares={"These images": list(result.class_shares.values())},
        drift={"These images": seen.drift},
    )
    write_page(path, content)


def _decide(result: Drift) -> Decision:
    if result.drifted or result.drifted_sites:
        step = (
            "If the pictures show a fault of the camera or the light, mend that. If not, label about 50 of them "
            "(dhd suggest), and adapt with --learn-from."
        )
        return Decision(f"{'The' if result.drifted else 'Some'} images have drifted", "bad", step)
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
