"""Gathering what an adaptation's report shows."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from dhd.data import Files, LabelledImages
from dhd.data.images.places import scheme_of
from dhd.drift.unknown import unknown_groups
from dhd.files import StrPath
from dhd.judging.referee import Candidate
from dhd.judging.verdict import Change, Measured, Verdict
from dhd.model.model import Model
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Chart, Charts, Content, Example, Gallery, Group, Table, WorstClass
from dhd.report.parts.feature_maps import feature_maps
from dhd.report.parts.page import write_page
from dhd.report.parts.runs import ABOUT_LOSSES, loss_charts, run_facts, source_shares
from dhd.report.parts.subject import data_name, model_name, place_name
from dhd.report.parts.thumbnails import Album
from dhd.report.parts.verdict_summary import verdict_summary
from dhd.report.words.text import counted, figure
from dhd.report.words.verdict import Names, labelled_pair
from dhd.scores.outputs import Outputs
from dhd.source.carrying import finds_unknown_images
from dhd.training.loop import Curves
from dhd.training.offline import OfflineSession

_EXAMPLES, _CLASSES = 18, 20
_GROUPS, _EXAMPLES_A_GROUP = 8, 6
_EXPLANATIONS = {
    "gain by the vote": "How much more of the target is right than with the original, going by similar images.",
    "mean confidence": "Most methods raise it whether they help or not, so it is no evidence by itself.",
    "source accuracy": "On the check images, which nothing trains on.",
}


def report_adaptation(
    path: StrPath, session: OfflineSession, result: Model, seen: Change[Candidate], scores: Curves, *,
    out: StrPath | None, reading: Mapping[str, object], labelled: LabelledImages | None, thumbnails: bool,
) -> None:  # fmt: skip
    """Write the page for `result`. The original and it are `seen` on the session's probe."""
    original, album, verdict = session.original, Album(session.probe.images, thumbnails), result.verdict
    before, after, pixels = seen.before.outputs, seen.after.outputs, session.probe.pixel_statistics
    assert verdict is not None
    views = {"Before": (original, before), "After": (result, after)} if verdict.step else {"Original": (result, after)}
    predicted_shares = verdict.class_shares.before, verdict.class_shares.after
    shares = {name: list(share.values()) for name, share in zip(views, predicted_shares, strict=False)}
    drift = {name: one.source.profile.drift(outputs.signs(pixels)) for name, (one, outputs) in views.items()}
    unknown = (
        unknown_groups(original.source.profile, before.signs(pixels)) if finds_unknown_images(session, result) else []
    )
    used = data_name(session.images.origin, len(session.images))
    names = _names(session, out, reading)
    if verdict.measured and (other := verdict.measured.alternative):  # It may be a folder of this machine.
        other = replace(other, backbone=place_name(other.backbone))
        verdict = replace(verdict, measured=replace(verdict.measured, alternative=other))
    content = replace(
        verdict_summary(verdict, names),
        subject={"Model": model_name(session.parent), "Data used": used, **({"Result": names.out} if out else {})},
        worst=_worst_class(verdict.measured, after, result.classes, album),
        galleries=[_unknown(unknown, after, result.classes, album), *_galleries(before, after, result.classes, album)],
        curves=_curves(scores, session.losses, verdict.step),
        tables=[_recalls(verdict.measured, bool(verdict.step))] if verdict.measured else [],
        shares={**source_shares(original), **shares},
        maps=feature_maps(views),
        drift={name: values.numpy() for name, values in drift.items() if not values.isnan().any()},
        facts={**run_facts(result), "Images scored": f"{verdict.images:,}"},
    )
    if labelled:
        content = _with_scores(content, verdict, Album(labelled.images, thumbnails, result))
    write_page(path, content)


def _names(session: OfflineSession, out: StrPath | None, reading: Mapping[str, object]) -> Names:
    """Placeholders stand for what was no file."""

    def shown(place: object, placeholder: str) -> str:
        place = place.path if isinstance(place, Files) else place
        return place_name(str(place)) if isinstance(place, str | PathLike) and place else placeholder

    request, usual, origin = session.request, Names(), session.images.origin
    shares = request.shares
    options = {
        **reading,
        "root": shown(reading.get("root"), ""),
        "shares": ",".join(f"{name}={one}" for name, one in shares.items()) if isinstance(shares, Mapping) else shares,
        **{name: shown(getattr(request, name), "") for name in ("witness", "backbone")},
        "new_classes": request.new_classes,
    }
    is_one_place = " and " not in origin if scheme_of(origin) else Path(origin).exists()
    target = shown(is_one_place and origin, "TARGET")
    labels = tuple(shown(one, "LABELS") for one in request.learn_from)
    return Names(shown(session.parent.origin, usual.model), (target,), shown(out, usual.out), labels, options=options)


def _with_scores(content: Content, verdict: Verdict, album: Album) -> Content:
    """What labelled images show goes before the rest."""
    assert verdict.labelled is not None
    scores, paired = verdict.labelled.after, labelled_pair(verdict)
    galleries, confusions = score_parts.mistake_galleries(scores, album), {"Original": scores.confusion}
    if paired:
        galleries.insert(0, score_parts.fixed_gallery(paired, album, "the adapted model", "the original"))
        confusions = {"Before": verdict.labelled.before.confusion, "After": scores.confusion}
    return replace(
        content,
        subject={**content.subject, "Labels": album.name},
        worst=score_parts.worst_of(scores, album),
        galleries=[*galleries, *content.galleries],
        confusions=confusions,
        tables=[score_parts.class_table(scores.per_class, scores.confusion, {"before": paired} if paired else {})],
    )


def _worst_class(measured: Measured | None, after: Outputs, classes: list[str], album: Album) -> WorstClass:
    """By the labels that the run learnt from, or else by the model's confidence."""
    counts = after.predicted.bincount(minlength=len(classes))
    sureness = after.predicted.bincount(after.confidence, len(classes)) / counts.clamp(min=1)
    if measured:
        name, recall = _lowest_recalls(measured)[0]
        title, worst, note = (
            "Worst class",
            classes.index(name),
            f"About {recall:.0%} of it is found, going by a few labels.",
        )
    else:
        worst = int(sureness.argmin())
        title, note = "Least certain class", "Without labels this is only a guess at the worst class."
    if counts[worst]:
        note += f" These are the least certain of the {counted(int(counts[worst]), 'image')} predicted as it."
        order = torch.where(after.predicted == worst, after.confidence, torch.inf).argsort(stable=True)[: counts[worst]]
    else:
        note += " No image is given it, and these come nearest."
        order = after.logits.log_softmax(1)[:, worst].argsort(descending=True, stable=True)
    shown = order[: score_parts.ON_THE_FIRST_SCREEN].tolist()
    return WorstClass(title, classes[worst], note, _examples(shown, after, after, classes, album))


def _lowest_recalls(measured: Measured) -> list[tuple[str, float]]:
    known = [(name, recall) for name, recall in measured.recall.after.items() if recall is not None]
    return sorted(known, key=lambda one: one[1])


def _recalls(measured: Measured, changed: bool) -> Table:
    rows = [["class", "recall", "before"]]
    for name, recall in _lowest_recalls(measured)[:_CLASSES]:
        rows.append([name, figure(recall, ".0%"), figure(measured.recall.before[name], ".0%")])
    note = "The share of a class that is found. Each figure rests on a few of your labels, so it is rough."
    return Table("recalls", "The classes with the lowest recall", note, [row[: 2 + changed] for row in rows])


def _unknown(groups: list[torch.Tensor], after: Outputs, classes: list[str], album: Album) -> Gallery:
    note = (
        f"{sum(map(len, groups)):,} images lie far from every class, in {len(groups)} group(s) of similar ones. The "
        "model gives them one of its labels all the same. If a group is a class that you need, label a few of its "
        "images and adapt with --learn-from and --new-classes."
    )
    shown = [
        Group(_examples(group[:_EXAMPLES_A_GROUP].tolist(), after, after, classes, album), f"{len(group):,} images")
        for group in groups[:_GROUPS]
    ]
    return Gallery("unknown", "Groups that look like no class", note, shown)


def _galleries(before: Outputs, after: Outputs, classes: list[str], album: Album) -> list[Gallery]:
    def group(indices: torch.Tensor) -> list[Group]:
        return [Group(_examples(indices[:_EXAMPLES].tolist(), before, after, classes, album))]

    # The probe is in the order of its images' digests, so the first of any kind are a random sample.
    changed, uncertain = (before.predicted != after.predicted).nonzero()[:, 0], after.confidence.argsort(stable=True)
    about_changed = "A random sample, with the old label, the new one and the confidence in it."
    about_uncertain = "Look here for broken images and for things that belong to no class."
    return [
        Gallery("changed", "Images whose label changed", about_changed, group(changed)),
        Gallery("uncertain", "The least certain images", about_uncertain, group(uncertain)),
    ]


def _examples(indices: list[int], before: Outputs, after: Outputs, classes: list[str], album: Album) -> list[Example]:
    old, new, confidence = before.predicted.tolist(), after.predicted.tolist(), after.confidence.tolist()
    return [
        album.example(at, classes[new[at]], f"{confidence[at]:.0%}", None if old[at] == new[at] else classes[old[at]])
        for at in indices
    ]


def _curves(scores: Curves, losses: Curves, step: int) -> Charts:
    charts = [Chart(name, {name: points}, _EXPLANATIONS.get(name, ""), percent=True) for name, points in scores.items()]
    note = f"The dashed line marks the model that was returned, at step {step:,}." + f" {ABOUT_LOSSES}" * bool(losses)
    return Charts("How the run went", "step", [*charts, *loss_charts(losses)], note, step)
