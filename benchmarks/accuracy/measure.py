"""Carrying out one run. Target labels shape the awkward targets and score; `adapt` gets images alone."""

import time
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dhd
from benchmarks.accuracy import studies
from benchmarks.accuracy.domains import DIGITS, PROFILES, domain, of_classes, reshaped, shuffled, split_fifth, two_sites
from benchmarks.accuracy.studies import Run
from dhd.data import LabelledImages
from dhd.model.backbones import pretrained_backbone
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder

_AWKWARD_DIGITS = 500
_TWO_CLASS_SOURCE = 2000
_KNOWN_CLASSES = 0.8


@dataclass(frozen=True)
class Task:
    """`source_name` tells cached source models apart. Only the classes of `test` that occur in `target` count."""

    source_name: str
    source: LabelledImages
    target: LabelledImages
    test: LabelledImages
    source_test: LabelledImages | None


def measure(run: Run, data: Path, results: Path) -> dict[str, Any]:
    """Adapt, and score the model before and after."""
    task = _task(run, data)
    model = _source_model(run, task, results)
    if run.study == "own-domain":
        return {"run": asdict(run), "mean_class_accuracy": [_logistic_regression(task), _scores(model, task, False)[1]]}
    others = {}
    if run.study == "sequence":
        first = replace(run, study="accuracy", target="usps")
        others = {"usps": domain(data, "usps", "test")}
        if not (results / f"{first.name}.dhd").exists():
            measure(first, data, results)
        model = dhd.load(results / f"{first.name}.dhd")
    if run.case == studies.WRONG_MEMORY:
        swap = torch.tensor([1, 0, *range(2, len(model.classes))])
        labels = torch.where(model.source.memory.check, model.source.memory.labels, swap[model.source.memory.labels])
        model.source.memory = replace(model.source.memory, labels=labels)
        model.source.statistics = replace(model.source.statistics, mean=model.source.statistics.mean[swap])
    # Remembering changes no weight, and lets the sequence start from this very run.
    continued = (run.study, run.target) == ("accuracy", "usps")
    started = time.process_time()
    adapted = dhd.adapt(model, task.target.images, seed=run.seed, remember=10 * continued, **run.options)
    seconds = time.process_time() - started
    if continued:
        adapted.save(results / f"{run.name}.dhd")
    assert adapted.verdict is not None
    pair = model, adapted
    before, after = (_scores(one, task, weighted=run.study == "awkward") for one in pair)
    others |= {"source": task.source_test} if task.source_test else {}
    return {
        "run": asdict(run),
        "backbone": model.info()["backbone"],
        "images": len(task.target.labels),
        "cpu_seconds": seconds,
        "accuracy": [before[0], after[0]],
        "mean_class_accuracy": [before[1], after[1]],
        **{name: [one.evaluate(test).accuracy for one in pair] for name, test in others.items()},
        "verdict": asdict(adapted.verdict),
    }


def _task(run: Run, data: Path) -> Task:
    digits = run.source in DIGITS
    name, source, target = run.source, domain(data, run.source), domain(data, run.target)
    source_test = domain(data, run.source, "test") if digits else None
    most = _AWKWARD_DIGITS if digits else None
    classes = list(np.random.default_rng(run.seed).permutation(source.classes))
    if not digits and (run.case in (studies.NO_SHIFT, "forgetting") or run.study in ("forgetting", "ablation")):
        name, (source, source_test) = f"{name}-four-fifths", split_fifth(source, run.seed)
    if run.study == "own-domain":
        name, (source, target) = f"{name}-seven-tenths", split_fifth(source, run.seed, 0.3)
    elif run.case == studies.HUNDRED:
        target = shuffled(target, run.seed, 100)
    elif run.case == studies.TWO_CLASS_MODEL:
        name, source = f"{name}-two", shuffled(of_classes(source, classes[:2]), run.seed, _TWO_CLASS_SOURCE)
        target, source_test = reshaped(of_classes(target, classes[:2]), "two classes at 98 to 2", run.seed, most), None
    elif run.case == studies.STRANGERS:
        known = classes[: round(_KNOWN_CLASSES * len(classes))]
        name, source = f"{name}-known", shuffled(of_classes(source, known), run.seed, 2 * _TWO_CLASS_SOURCE)
        target, source_test = shuffled(target, run.seed, most), None
    elif run.case == studies.NO_SHIFT:
        assert source_test is not None
        target = shuffled(source_test, run.seed, most)
    elif run.case == studies.THIRTY:
        target = shuffled(target, run.seed, 30)
    elif run.case == studies.TWO_SITES:
        target = two_sites(target, domain(data, "dslr"), run.seed)
    elif run.case == studies.FULL_SIZE:
        target = reshaped(target, "a third of the classes", run.seed, None)
    elif run.case in PROFILES:
        target = reshaped(target, run.case, run.seed, most)
    test = domain(data, run.target, "test") if digits else target
    return Task(name, source, target, of_classes(test, source.classes), source_test)


def _source_model(run: Run, task: Task, results: Path) -> dhd.Model:
    path = results / f"source_{run.backbone.split('/')[-1]}_{task.source_name.replace('/', '-')}_{run.seed}.dhd"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            dhd.train(
                task.source, backbone=None if run.backbone == studies.DEFAULT else run.backbone, seed=run.seed
            ).save(path)
    model = dhd.load(path)
    if run.memory == 0:
        # The same as training with memory=0, since the memory is drawn last.
        model.source.memory = model.source.memory[torch.zeros(len(model.source.memory), dtype=torch.bool)]
    return model


def _logistic_regression(task: Task) -> float:
    """The mean class accuracy of scikit-learn's, with balanced classes, on DINOv2's standardised class token."""
    embedder = Embedder(Encoder(*pretrained_backbone(studies.DINO, None)))
    source, test = (embedder.embed(data.images).numpy() for data in (task.source, task.test))
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, class_weight="balanced", max_iter=1000))
    return float(balanced_accuracy_score(task.test.labels, peer.fit(source, task.source.labels).predict(test)))


def _scores(model: dhd.Model, task: Task, weighted: bool) -> tuple[float, float]:
    """Accuracy and mean class accuracy. `weighted` gives each class of the test set its share of the target."""
    scores = model.evaluate(task.test)
    if not weighted:
        return scores.accuracy, scores.mean_class_accuracy
    counts = Counter(label for label in task.target.labels if label in model.classes)
    recalls = [scores.per_class[name].recall or 0.0 for name in counts]
    return float(np.average(recalls, weights=list(counts.values()))), float(np.mean(recalls))
