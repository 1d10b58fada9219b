"""Targets that hold images of no known class. Labels only say which those are, and score the others."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import dhd
from benchmarks.domains import domain, of_classes
from dhd.data import LabelledImages

_KNOWN = [
    "back_pack",
    "bike",
    "calculator",
    "headphones",
    "keyboard",
    "laptop_computer",
    "monitor",
    "mouse",
    "mug",
    "projector",
]
_UNKNOWN = [
    "pen",
    "phone",
    "printer",
    "punchers",
    "ring_binder",
    "ruler",
    "scissors",
    "speaker",
    "stapler",
    "tape_dispenser",
    "trash_can",
]


def open_set(data: Path, backbone: str, seed: int, source: str, target: str) -> dict[str, dict[str, float]]:
    """The AUROC of unknown against known images, and the accuracy on the known ones, before and after adapting."""
    known, unknown = _known(data, target), _unknown(data, target)
    both, truth = _paths(known) + _paths(unknown), np.repeat([0, 1], [len(known.labels), len(unknown.labels)])
    model = dhd.train(_known(data, source), backbone=backbone, seed=seed)
    result = {"accuracy, adapted without them": dhd.adapt(model, known.images, seed=seed).evaluate(known).accuracy}
    adapted = dhd.adapt(model, both, seed=seed)
    for stage, one in ("before", model), ("adapted", adapted):
        seen = one.predict(both)
        result[f"drift, {stage}"] = roc_auc_score(truth, seen.drift)
        result[f"softmax, {stage}"] = roc_auc_score(truth, -seen.confidence)
        result[f"accuracy, {stage}"] = float(np.equal(seen.labels[: len(known.labels)], known.labels).mean())
    return {target: result}


def _known(data: Path, name: str) -> LabelledImages:
    return domain(data, name) if "/" in name else of_classes(domain(data, name), _KNOWN)


def _unknown(data: Path, name: str) -> LabelledImages:
    return domain(data, "waste/web-unknown") if "/" in name else of_classes(domain(data, name), _UNKNOWN)


def _paths(data: LabelledImages) -> list[Path]:
    return [Path(data.images.origin, data.images.name(index)) for index in range(len(data.labels))]
