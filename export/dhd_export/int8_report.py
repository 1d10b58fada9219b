"""What int8 costs and what it buys, measured against the float32 file."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dhd_export.errors import ExportError
from dhd_export.predictor import Predictor

_LEAST_AGREEMENT = 0.97
_LEAST_SPEED_UP = 1.2
# The alarm allows two samples of one domain to differ by 0.05, and int8 must not use that up.
_MOST_DRIFT_SHIFT = 0.03
_FEW_IMAGES = 32
_FEWEST_ROUNDS, _TIMING_SECONDS = 5, 0.1


@dataclass(frozen=True)
class Int8Report:
    """The int8 `model.onnx` against float32.

    Attributes:
        calibration_images: How many images set the ranges.
        trial_images: How many others the next three are measured on.
        agreement: The share of them that keep their label.
        difference: The largest difference in probability.
        drift_shift: By how much their mean drift rises. It is NaN for a model that knows no domain.
        float32_bytes, int8_bytes: The files' sizes.
        float32_ms, int8_ms: The latency for one image of the model's own size, on one thread of this CPU.
    """

    calibration_images: int
    trial_images: int
    agreement: float
    difference: float
    drift_shift: float
    float32_bytes: int
    int8_bytes: int
    float32_ms: float
    int8_ms: float

    def summary(self) -> list[str]:
        """The figures, in sentences."""
        drift = "" if np.isnan(self.drift_shift) else f", and its mean drift by {self.drift_shift:+.3f}"
        return [
            f"int8, calibrated on {self.calibration_images} images, gives float32's label on {self.agreement:.1%} "
            f"of {self.trial_images} others.",
            f"There its probabilities differ by at most {self.difference:.2g}{drift}.",
            f"Size: {self.int8_bytes / 1e6:.2f} MB, against {self.float32_bytes / 1e6:.2f} MB.",
            f"Latency for one image on one thread: {self.int8_ms:.2f} ms, against {self.float32_ms:.2f} ms "
            f"({self.float32_ms / self.int8_ms:.1f}× as fast).",
        ]

    def cautions(self) -> list[str]:
        """Each reason to serve float32 instead."""
        speed_up = self.float32_ms / self.int8_ms
        reasons = {
            f"int8 does not pay on this CPU: it is {speed_up:.2f}× as fast as float32.": speed_up < _LEAST_SPEED_UP,
            f"int8 changes {1 - self.agreement:.1%} of the labels. Evaluate it before you serve it.": (
                self.agreement < _LEAST_AGREEMENT
            ),
            f"int8 moves the mean drift by {self.drift_shift:+.3f}, so its alarm may differ from float32's.": (
                abs(self.drift_shift) > _MOST_DRIFT_SHIFT
            ),
            f"int8 was tried on only {self.trial_images} images. Give it {2 * _FEW_IMAGES} or more in all.": (
                self.trial_images < _FEW_IMAGES
            ),
        }
        return [reason for reason, holds in reasons.items() if holds]


def compare(
    float32: Path, int8: Path, trial: Iterable[np.ndarray], timed: np.ndarray, calibration_images: int
) -> Int8Report:
    """Run both files on the `trial` images, and time them on the image `timed`."""
    predictors = [Predictor(path, "cpu", threads=1) for path in (float32, int8)]
    # One image at a time, so that each is decoded once and none is kept.
    rows = [[predictor.predict([image]) for predictor in predictors] for image in trial]
    exact, rounded = (np.concatenate([row[side].probabilities for row in rows]) for side in (0, 1))
    drift_shift = np.mean([row[1].drift - row[0].drift for row in rows])
    if not np.isfinite(rounded.sum()) or np.isfinite(drift_shift) != np.isfinite(rows[0][0].drift[0]):
        raise ExportError("its outputs are not finite in int8")
    float32_ms, int8_ms = _latencies(predictors, timed)
    return Int8Report(
        calibration_images=calibration_images,
        trial_images=len(rows),
        agreement=float(np.mean(exact.argmax(1) == rounded.argmax(1))),
        difference=float(np.abs(exact - rounded).max()),
        drift_shift=float(drift_shift),
        float32_bytes=float32.stat().st_size,
        int8_bytes=int8.stat().st_size,
        float32_ms=float32_ms,
        int8_ms=int8_ms,
    )


def _latencies(predictors: list[Predictor], image: np.ndarray) -> list[float]:
    """Mean milliseconds of CPU time, which other work on the machine hardly changes. The predictors take turns."""
    times: list[list[float]] = [[] for _ in predictors]
    while len(times[0]) < _FEWEST_ROUNDS or min(map(sum, times)) < _TIMING_SECONDS:
        for predictor, taken in zip(predictors, times, strict=True):
            started = time.thread_time()
            predictor.predict([image])
            taken.append(time.thread_time() - started)
    return [1000 * sum(taken) / len(taken) for taken in times]
