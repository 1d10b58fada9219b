"""The alarm of a model with a small source, on sets of 100 images. Labels only shape the sets, and score accuracy."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import dhd
from benchmarks.domains import domain, shuffled
from benchmarks.drift.spoiling import STRENGTHS, set_aside, spoilt
from dhd.data import LabelledImages
from dhd.drift.alarm import OTHER_SHARES, Watched, judge
from dhd.drift.looks import UNKNOWN_OBJECTS, Clues
from dhd.drift.reference import Reference

SOURCE_IMAGES, SET, DRAWS = 260, 100, 300
# For each source: things of no known class, and its own classes from another camera. The first two are also spoilt.
FOREIGN = {
    "waste/bench": ("waste/web-unknown", "waste/web"),
    "aerial/ucmerced": ("waste/web", "aerial/rsscn7"),
    "waste/web": ("waste/web-unknown", "waste/bench"),
    "aerial/rsscn7": ("waste/web", "aerial/ucmerced"),
}
_SPOILT_SOURCES = tuple(FOREIGN)[:2]


class Pool(NamedTuple):
    """All that the alarm reads of some images, so that many sets can be drawn from one pass."""

    drift: np.ndarray
    predicted: np.ndarray
    pixels: np.ndarray
    signals: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, model: dhd.Model, data: LabelledImages) -> "Pool":
        """As `model` sees `data`."""
        seen = model._classify(data.images, "auto", "auto", clues=True)
        assert seen.clues
        return cls(seen.drift, seen.probabilities.argmax(1), *seen.clues, np.array(data.labels))

    def rows(self, chosen: np.ndarray) -> "Pool":
        """Some of them."""
        return Pool(*(part[chosen] for part in self))

    def accuracy(self, model: dhd.Model) -> float:
        """Of `model`, which made the predictions."""
        return float((np.array(model.classes)[self.predicted] == self.labels).mean())


def alarms(model: dhd.Model, parts: list[tuple[Pool, int]], seed: int, cause: str = "") -> dict[str, float]:
    """How often sets with that many images of each pool raise the alarm, and name that `cause` first.

    A set repeats an image only if its pool is too small.
    """
    random, reference = np.random.default_rng(seed), Reference.parse(model.drift_reference, len(model.classes))
    results = []
    for _ in range(DRAWS):
        drawn = [pool.rows(np.resize(random.permutation(len(pool.drift)), count)) for pool, count in parts]
        drift, predicted, pixels, signals, names = map(np.concatenate, zip(*drawn, strict=True))
        results.append(judge(Watched(names, model.classes, drift, predicted, Clues(pixels, signals)), reference))
    rates = {"alarm": float(np.mean([result.drifted for result in results]))}
    return rates | (
        {"first cause": float(np.mean([result.causes[:1] == [cause] for result in results]))} if cause else {}
    )


def in_service(data: Path, backbone: str, seed: int, source: str) -> dict[str, dict[str, float]]:
    """The rates for each kind of set, from a model that was trained on 260 images of `source`."""
    aside, others = set_aside(domain(data, source))
    others, order = shuffled(others, seed), np.arange(len(others.labels))
    model = dhd.train(others.subset(order[:SOURCE_IMAGES]), backbone=backbone, seed=seed)
    clean, unused = Pool.of(model, aside), Pool.of(model, others.subset(order[SOURCE_IMAGES:]))
    own = Pool(*map(np.concatenate, zip(clean, unused, strict=True)))
    things, camera = (Pool.of(model, domain(data, name)) for name in FOREIGN[source])

    rates = {"familiar": alarms(model, [(own, SET)], seed)}
    for share in 0.6, 1.0:
        count, members = round(share * SET), [own.labels == name for name in model.classes]
        mixes = [[(own.rows(one), count), (own.rows(~one), SET - count)] for one in members]
        each = [alarms(model, mix, seed, OTHER_SHARES) for mix in mixes]
        rates[f"{share:.0%} of one class"] = {key: float(np.mean([one[key] for one in each])) for key in each[0]}
    rates["a quarter foreign objects"] = alarms(model, [(own, 3 * SET // 4), (things, SET // 4)], seed, UNKNOWN_OBJECTS)
    rates["all foreign objects"] = alarms(model, [(things, SET)], seed, UNKNOWN_OBJECTS)
    rates["a quarter from another camera"] = alarms(model, [(own, 3 * SET // 4), (camera, SET // 4)], seed)
    for cause, strengths in STRENGTHS.items() if source in _SPOILT_SOURCES else ():
        for strength in strengths:
            pool = Pool.of(model, spoilt(aside, cause, strength))
            cost = {"accuracy lost": clean.accuracy(model) - pool.accuracy(model)}
            rates[f"{cause}, {strength}"] = alarms(model, [(pool, SET)], seed, cause) | cost
    return rates
