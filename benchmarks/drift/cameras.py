"""The alarm on whole new domains, before and after the model has been adapted to one of them."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import dhd
from benchmarks.domains import DIGITS, domain, shuffled, split_fifth
from benchmarks.drift.service import SET, Pool, alarms
from dhd.data import LabelledImages
from dhd.data.batches.augment import SMALL_KINDS

_MOST_IMAGES, _DIGIT_STEPS = 3000, 400


def new_cameras(data: Path, backbone: str, seed: int, *names: str) -> dict[str, dict[str, float]]:
    """`names` are the source, the target and a third domain. Each is scored on images that nothing learnt from."""
    (source, *_), (target, *_), *_ = splits = [_split(data, name, seed) for name in names]
    short = {"steps": _DIGIT_STEPS} if names[0] in DIGITS else {}
    model = dhd.train(source, backbone=backbone, seed=seed, augment=SMALL_KINDS if short else None, **short)
    results: dict[str, dict[str, float]] = {name: {} for name in names}
    for stage, one in ("before", model), ("adapted", dhd.adapt(model, target.images, seed=seed, **short)):
        pools = [Pool.of(one, test) for _, test in splits]
        for name, pool in zip(names, pools, strict=True):
            results[name][f"alarm, {stage}"] = alarms(one, [(pool, SET)], seed)["alarm"]
            if stage == "before" and pool is not pools[0]:
                truth = np.repeat([0, 1], [len(pools[0].drift), len(pool.drift)])
                results[name]["AUROC"] = roc_auc_score(truth, np.r_[pools[0].drift, pool.drift])
    return results


def _split(data: Path, name: str, seed: int) -> tuple[LabelledImages, ...]:
    if name in DIGITS:
        return tuple(shuffled(domain(data, name, split), seed, _MOST_IMAGES) for split in ("train", "test"))
    return split_fifth(domain(data, name), seed)
