"""Carrying out one study. Labels only shape the sets whose class mix changes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import dhd
from benchmarks.accuracy.domains import DIGITS, domain, of_classes, shuffled, split_fifth
from benchmarks.accuracy.studies import SABOTAGES, WRONG_MEMORY
from dhd.data import LabelledImages, open_labelled
from dhd.data.augment import SMALL_KINDS
from dhd.diagnostics.drift.alarm import threshold
from dhd.diagnostics.drift.domains import SIGNALS
from dhd.model.embedder import Embedder

OFFICE = ("amazon", "webcam", "dslr")
RARE, KNOWN = "mnist-rare", "amazon-known"
UPSIDE_DOWN, NEW_CLASSES = "upside down", "new classes"
SIZES, SET, DRAWS = (10, 50, 200, 2000), 200, 1000
NEW_SHARES, CLASS_SHARES = (0.1, 0.3, 0.5), (0.2, 1.0)
FULL_LENGTH, STREAM, WRECKED_STREAM, ACCEPT = "full length", "stream", "stream at a huge learning rate", "accept"

_MOST_TESTED, _DIGIT_STEPS, _SABOTAGE_STEPS, _MOST_STREAMED = 3000, 400, 200, 2000
_RARE_SOURCE, _RARE_CLASS, _RARE_SHARE = 4000, "8", 0.02
_KNOWN_CLASSES = 25
# The sources that the accuracy benchmark lacks get a short training.
_SHORT_SOURCES, _SHORT_STEPS = (RARE, "mnistm"), 600


class Bench:
    """The data and the source models of one backbone and seed."""

    def __init__(self, data: Path, results: Path, backbone: str, seed: int) -> None:
        self.data, self.results, self.backbone, self.seed = data, results, backbone, seed
        self.random = np.random.default_rng(seed)

    def detection(self, source: str) -> dict[str, Any]:
        """How a source model tells its own test images from each other domain's, and how it bears a new class mix."""
        model, (_, test) = self._source_model(source), self._split(source)
        own, own_scores = _scored(model, test)
        pairs = {}
        for name, other in self._others(source).items():
            theirs, scores = _scored(model, other)
            truth = np.repeat([0, 1], [len(own), len(theirs)])
            pairs[name] = {
                "auroc": {key: roc_auc_score(truth, np.r_[own_scores[key], scores[key]]) for key in scores},
                "alarms": {size: self._alarms(model, theirs, size) for size in SIZES},
                "mixed": {share: self._mixed_alarms(model, own, theirs, share) for share in NEW_SHARES},
            }
        members = [np.equal(test.labels, name) for name in test.classes]
        return {
            "mean": float(own.drift.mean()),
            "above 0.95": float((own.drift > 0.95).mean()),
            "alarms": {size: self._alarms(model, own, size) for size in SIZES},
            "class": {
                share: [self._mixed_alarms(model, _rows(own, ~one), _rows(own, one), share) for one in members]
                for share in CLASS_SHARES
            },
            "pairs": pairs,
        }

    def adaptation(self, source: str, targets: tuple[str, ...], case: str) -> dict[str, Any]:
        """The alarm on every domain's test images, after adapting to each of `targets` in turn."""
        model, outcomes = self._source_model(source), []
        tests = {name: self._split(name)[1] for name in (OFFICE if source in OFFICE else DIGITS)}
        accuracy = model.evaluate(tests[targets[-1]]).accuracy
        for target in targets:
            model = self._adapted(model, target, case)
            outcomes.append(model.history[-1].get("outcome", case))
        seen = {name: model.predict(test.images) for name, test in tests.items()}
        return {
            "outcomes": outcomes,
            "familiar": len(model.profile.calibration_images) - 1,
            "accuracy": [accuracy, model.evaluate(tests[targets[-1]]).accuracy],
            "mean": {name: float(one.drift.mean()) for name, one in seen.items()},
            "alarms": {name: self._alarms(model, one, SET) for name, one in seen.items()},
        }

    def _adapted(self, model: dhd.Model, target: str, case: str) -> dhd.Model:
        images = shuffled(self._split(target)[0], self.seed).images
        if case == ACCEPT:
            return model.accept(images)
        if case in (STREAM, WRECKED_STREAM):
            stream = dhd.Stream(model, settings={"lr": 0.1} if case == WRECKED_STREAM else {}, seed=self.seed)
            stream.step(images.subset(range(min(len(images), _MOST_STREAMED))))
            return stream.result()
        if case == WRONG_MEMORY:
            swap = torch.tensor([1, 0, *range(2, len(model.classes))])
            labels = torch.where(model.memory.check, model.memory.labels, swap[model.memory.labels])
            model.memory = replace(model.memory, labels=labels)
            model.statistics = replace(model.statistics, mean=model.statistics.mean[swap])
        if case in SABOTAGES:
            options = {"settings": SABOTAGES[case], "steps": _SABOTAGE_STEPS, "select": False}
        else:
            options = {"steps": _DIGIT_STEPS if target in DIGITS and case != FULL_LENGTH else None}
        return dhd.adapt(model, images, seed=self.seed, **options)

    def _others(self, source: str) -> dict[str, LabelledImages]:
        """The other domains. Two have the source's pixel statistics, and show what the other signals add."""
        if source == KNOWN:
            whole = domain(self.data, "amazon")
            return {NEW_CLASSES: of_classes(whole, sorted(set(whole.classes) - set(self._split(KNOWN)[0].classes)))}
        if source in OFFICE:
            return {name: domain(self.data, name) for name in OFFICE if name != source}
        others = {name: self._split(name)[1] for name in DIGITS if name != source and source != RARE}
        if source == "mnist":
            test = self._split(source)[1]
            flipped = np.stack([test.images.read(index)[::-1] for index in range(len(test.labels))])
            others[UPSIDE_DOWN] = open_labelled((flipped, list(test.labels)))
        return others

    def _split(self, name: str) -> tuple[LabelledImages, LabelledImages]:
        """Images to learn from, and test images that nothing learns from."""
        if name in OFFICE:
            return split_fifth(domain(self.data, name), self.seed)
        if name == KNOWN:
            train, test = self._split("amazon")
            known = list(np.random.default_rng(self.seed).permutation(train.classes)[:_KNOWN_CLASSES])
            return of_classes(train, known), of_classes(test, known)
        if name != RARE:
            return domain(self.data, name), shuffled(domain(self.data, name, "test"), self.seed, _MOST_TESTED)
        train, test = self._split("mnist")
        train = shuffled(train, self.seed, _RARE_SOURCE)
        rare = np.equal(train.labels, _RARE_CLASS)
        wanted = _RARE_SHARE / (1 - _RARE_SHARE) * (~rare).sum()
        return train.subset(np.flatnonzero(~rare | (rare.cumsum() <= wanted))), test

    def _source_model(self, source: str) -> dhd.Model:
        name = f"{source}-four-fifths" if source in (*OFFICE, KNOWN) else source
        path = self.results / f"source_{self.backbone.split('/')[-1]}_{name}_{self.seed}.dhd"
        if not path.exists():
            short = {"settings": {"steps": _SHORT_STEPS}, "augment": SMALL_KINDS} if source in _SHORT_SOURCES else {}
            dhd.train(self._split(source)[0], backbone=self.backbone, seed=self.seed, **short).save(path)
        return dhd.load(path)

    def _alarms(self, model: dhd.Model, pool: dhd.Predictions, size: int) -> float:
        return _share_of_alarms(model, pool, self.random.integers(len(pool), size=(DRAWS, size)))

    def _mixed_alarms(self, model: dhd.Model, usual: dhd.Predictions, added: dhd.Predictions, share: float) -> float:
        count = round(share * SET)
        first = self.random.integers(len(usual), size=(DRAWS, SET - count))
        second = len(usual) + self.random.integers(len(added), size=(DRAWS, count))
        columns = (np.concatenate([getattr(usual, key), getattr(added, key)]) for key in ("probabilities", "drift"))
        return _share_of_alarms(model, dhd.Predictions([], usual.classes, *columns), np.hstack([first, second]))


def _share_of_alarms(model: dhd.Model, pool: dhd.Predictions, sets: np.ndarray) -> float:
    predicted, images = pool.probabilities.argmax(1), model.drift_reference["images"]
    return float(np.mean([pool.drift[rows].mean() > threshold(predicted[rows], images) for rows in sets]))


def _rows(predictions: dhd.Predictions, chosen: np.ndarray) -> dhd.Predictions:
    names = np.array(predictions.images)[chosen].tolist()
    return dhd.Predictions(names, predictions.classes, predictions.probabilities[chosen], predictions.drift[chosen])


def _scored(model: dhd.Model, data: LabelledImages) -> tuple[dhd.Predictions, dict[str, np.ndarray]]:
    """The predictions, and with their drift each of its signals alone and the baseline. Higher is stranger."""
    predictions = model.predict(data.images)
    outputs = model.observe(Embedder(model.encoder).batches(data.images))
    signs = outputs.signs(Embedder(model.encoder).pixel_statistics(data.images))
    alone = dict(zip(SIGNALS, model.profile.standardised(signs)[0].T, strict=True))
    scores = {"drift": predictions.drift, "maximum softmax": -outputs.logits.double().softmax(1).amax(1)}
    return predictions, {name: np.asarray(values) for name, values in (scores | alone).items()}
