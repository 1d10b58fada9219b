"""What `--precision auto` does to accuracy: python -m benchmarks.precision DATA FP32_CACHE AUTO_CACHE

Each task is trained, adapted and scored in both precisions, with a feature cache for each, since `auto` would take
exact features that it found. DATA is laid out as for benchmarks.core.
"""

import os
import statistics
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import dhd
from benchmarks.core.tasks import OFFICE_TASKS, TASKS
from dhd.data import LabelledImages


def changes(source: LabelledImages, target: LabelledImages, caches: dict[str, Path], seed: int) -> dict[str, float]:
    """From float32 to `auto`. Accuracies are in points."""
    models = {}
    for precision, cache in caches.items():
        os.environ["DHD_CACHE"] = str(cache)
        trained = dhd.train(source, seed=seed, precision=precision)
        models[precision] = trained, dhd.adapt(trained, target.images, seed=seed, precision=precision)

    def predict(model: dhd.Model, precision: str) -> tuple[dhd.Predictions, float]:
        os.environ["DHD_CACHE"] = str(caches[precision])
        predictions = model.predict(target.images, precision=precision)
        return predictions, 100 * np.mean(np.equal(predictions.labels, target.labels))

    exact, fast = ([predict(model, precision) for model in models[precision]] for precision in ("fp32", "auto"))
    # An export of the model that `auto` made computes in float32.
    (evaluated, accuracy), (served, served_accuracy) = fast[1], predict(models["auto"][1], "fp32")
    return {
        "unadapted": fast[0][1] - exact[0][1],
        "adapted": accuracy - exact[1][1],
        "evaluated less served": accuracy - served_accuracy,
        "% of labels that differ": 100 * np.mean(np.not_equal(evaluated.labels, served.labels)),
        "largest difference in probability": np.abs(evaluated.probabilities - served.probabilities).max(),
        "mean drift": np.mean(evaluated.drift - served.drift),
    }


def main(
    data: Path,
    fp32_cache: Path,
    auto_cache: Path,
    seeds: int = 1,
    task: Annotated[list[str] | None, typer.Option(help="Such as 'office31 amazon→webcam'. Repeatable.")] = None,
) -> None:
    tasks = [one for one in (*TASKS[:8], *OFFICE_TASKS) if not task or str(one) in task]
    rows = []
    for seed in range(seeds):
        for one in tasks:
            rows.append(
                changes(*(one.open(data, side) for side in one[1:]), {"fp32": fp32_cache, "auto": auto_cache}, seed)
            )
            print(one, seed, *(f"{key} {value:+.3f}" for key, value in rows[-1].items()), sep=" | ", flush=True)
    for key in rows[0]:
        values = [row[key] for row in rows]
        print(f"{key}: {statistics.mean(values):+.3f} ± {np.std(values):.3f}, {min(values):+.3f} to {max(values):+.3f}")


if __name__ == "__main__":
    typer.run(main)
