"""Gathering what an adaptation's report shows."""

from dataclasses import replace

import numpy as np

from dhd.data import ImageSet, LabelledImages
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.verdict import Change
from dhd.files import StrPath
from dhd.judging.vote_referee import Candidate
from dhd.model.model import Model
from dhd.report.content import Example
from dhd.report.feature_maps import feature_maps
from dhd.report.page import write_page
from dhd.report.thumbnails import thumbnail
from dhd.report.verdict_summary import verdict_summary
from dhd.training.loop import Curves
from dhd.training.offline import OfflineSession

_EXAMPLES = 18
_EXPLANATIONS = {
    "gain by the vote": "How much more of the target is right than with the original, by the label-free vote.",
    "mean confidence": "Most methods raise it whether they help or not, so it is no evidence by itself.",
    "source accuracy": "On the check images, which nothing trains on.",
}


def report_adaptation(
    path: StrPath, session: OfflineSession, result: Model, seen: Change[Candidate], scores: Curves, *,
    labelled: LabelledImages | None, thumbnails: bool,
) -> None:  # fmt: skip
    """Write the page for `result`. The original and it are `seen` on the session's probe."""
    original, probe, verdict = session.original, session.probe.images, result.verdict
    before, after, pixels = seen.before.outputs, seen.after.outputs, session.probe.pixel_statistics
    assert verdict is not None
    views = {"Before": (original, before), "After": (result, after)} if verdict.step else {"Original": (result, after)}
    predicted_shares = verdict.class_shares.before, verdict.class_shares.after
    shares = {name: list(share.values()) for name, share in zip(views, predicted_shares, strict=False)}
    # The probe is in the order of its images' digests, so the first of any kind are a random sample.
    changed = (before.predicted != after.predicted).nonzero()[:_EXAMPLES, 0].tolist()
    uncertain = after.confidence.argsort(stable=True)[:_EXAMPLES].tolist()
    content = replace(
        verdict_summary(verdict),
        returned_at=verdict.step,
        scores=scores,
        losses=session.losses,
        explanations=_EXPLANATIONS,
        maps=feature_maps(views),
        shares={"Source": original.profile.shares.numpy(), **shares},
        drift={name: one.profile.drift(outputs.signs(pixels)).numpy() for name, (one, outputs) in views.items()},
        changed=_examples(changed, probe, result.classes, before, after, thumbnails),
        uncertain=_examples(uncertain, probe, result.classes, before, after, thumbnails),
        confusions={name: _confusion(model, labelled) for name, (model, _) in views.items()} if labelled else {},
        facts=_facts(result, len(probe)),
    )
    write_page(path, content)


def _examples(
    indices: list[int], probe: ImageSet, classes: list[str], before: Outputs, after: Outputs, thumbnails: bool
) -> list[Example]:
    old, new, confidence = before.predicted.tolist(), after.predicted.tolist(), after.confidence.tolist()
    return [
        Example(
            name=probe.name(index),
            label=classes[new[index]],
            confidence=confidence[index],
            before=None if old[index] == new[index] else classes[old[index]],
            thumbnail=thumbnail(probe.read(index)) if thumbnails else None,
        )
        for index in indices
    ]


def _confusion(model: Model, labelled: LabelledImages) -> np.ndarray:
    predicted = model.predict(labelled.images, device=str(model.encoder.device)).probabilities.argmax(1)
    counts = np.zeros((len(model.classes),) * 2, np.int64)
    np.add.at(counts, (labelled.indices(model.classes), predicted), 1)
    return counts


def _facts(result: Model, scored: int) -> dict[str, object]:
    run, backbone = result.history[-1], result.encoder.architecture.name
    return {
        "Method": run["method"],
        "Backbone": f"{backbone} ({run['backbone']})" if result.encoder.pretrained else backbone,
        "Classes": f"{len(result.classes):,}",
        "Target images": f"{run['images']:,} used, of which {scored:,} are scored here",
        "Lineage": " → ".join(stage["verb"] for stage in result.history),
        "Seed": run["seed"],
        "Settings": ", ".join(f"{name}={value}" for name, value in run["settings"].items()),
    }
