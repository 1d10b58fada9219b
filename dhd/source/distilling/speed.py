"""Timing two exported models against each other."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dhd.data import ImageSet
from dhd_export import Predictor

_ROUNDS, _TURN_SECONDS = 5, 0.1


def milliseconds(files: Sequence[Path], images: ImageSet) -> list[float]:
    """Each file's median time for one of `images` on one CPU thread. They take turns, to meet the same noise."""
    predictors = [Predictor(file, "cpu", threads=1) for file in files]
    some = [images.read(index % len(images)) for index in range(_ROUNDS)]
    rounds = [[_turn(predictor, image) for predictor in predictors] for image in some]
    return [1000 * statistics.median(turns) for turns in zip(*rounds, strict=True)]


def _turn(predictor: Predictor, image: np.ndarray) -> float:
    predictor.predict([image])
    # The thread's own clock stops while other programs have the core.
    started, calls = time.thread_time(), 0
    while (spent := time.thread_time() - started) < _TURN_SECONDS:
        predictor.predict([image])
        calls += 1
    return spent / calls
