"""Whether a class of 1 image in 1,000 is found and learnt, when the probe's 3,000 images have none of it."""

import warnings
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import dhd
from dhd.data import open_images
from dhd.data.images.stretches import by_content
from dhd.labelling.hearing import probe_size
from dhd.labelling.whole import Whole

COMMON, RARE, SOURCE_IMAGES, STEPS = 20_000, 20, 3000, 300
# The rare digit, and whether the source has it.
CASES = (3, True), (7, True), (4, False), (6, False)


def measure(data: Path, digit: int, known: bool) -> dict[str, Any]:
    """The source is USPS, and the target MNIST. Two rounds of 50 labels teach, and MNIST's test set scores."""
    usps, train, test = (np.load(data / f"digits/{name}.npz") for name in ("usps_train", "mnist_train", "mnist_test"))
    taught = np.flatnonzero((usps["labels"] != digit) | known)[:SOURCE_IMAGES]
    model = dhd.train((usps["images"][taught], usps["labels"][taught]), backbone="small", epochs=6, size=16)
    images, labels = _target(train["images"], train["labels"], digit)

    first = np.array(dhd.suggest(model, images, 50), int)
    found = int((labels[first] == digit).sum())
    # Where it has found none, the user brings one.
    rounds = [(images[rows], labels[rows]) for rows in [first if found else np.r_[first, COMMON]]]
    second = np.array(dhd.suggest(model, images, 50, learn_from=rounds, new_classes=True), int)
    rounds.append((images[second], labels[second]))
    figures: dict[str, Any] = {"digit": digit, "known": known, "found": [found, int((labels[second] == digit).sum())]}
    for name, search in ("searched", Whole.like_the_labels), ("not searched", lambda *_: None):
        with patch.object(Whole, "like_the_labels", search), warnings.catch_warnings(action="ignore"):
            adapted = dhd.adapt(model, images, learn_from=rounds, new_classes=True, steps=STEPS)
        right, rare = np.array(adapted.predict(test["images"]).labels, int) == test["labels"], test["labels"] == digit
        figures[name] = {
            "recall": round(100 * float(right[rare].mean()), 1),
            "others": round(100 * float(right[~rare].mean()), 1),
        }
    return figures


def _target(images: np.ndarray, labels: np.ndarray, digit: int) -> tuple[np.ndarray, np.ndarray]:
    """The rare images come last, and their digests after the probe's."""
    order = by_content(open_images(images))
    common = np.random.default_rng(digit).choice(np.flatnonzero(labels != digit), COMMON, replace=False)
    beyond = np.sort(order[np.sort(order.argsort()[common])[probe_size(10)] + 1 :])
    rows = np.r_[common, beyond[labels[beyond] == digit][:RARE]]
    return images[rows], labels[rows]
