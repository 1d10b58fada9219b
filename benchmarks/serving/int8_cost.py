"""What int8 costs in accuracy."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

import dhd
from dhd.data import open_labelled
from dhd_export import Predictor


def int8_cost(models: Sequence[Path], calibration: Path, labelled: Path) -> Iterator[str]:
    """Each model's accuracy in torch and in int8, and the mean loss over the models."""
    losses = []
    for path in models:
        model = dhd.load(path)
        data = open_labelled(labelled, model.conversion)
        labels, exact = data.indices(model.classes), model.predict(data, device="cpu", precision="fp32")
        with tempfile.TemporaryDirectory() as out:
            predictor = Predictor(dhd.export(model, out, int8=calibration).files[0], "cpu", torch.get_num_threads())
            rounded = predictor.predict(map(data.images.read, range(len(labels))))
        before, after = (outputs.probabilities.argmax(1) for outputs in (exact, rounded))
        accuracies = [100 * np.mean(predicted == labels) for predicted in (before, after)]
        losses.append(accuracies[0] - accuracies[1])
        yield (
            f"{path.name}: {accuracies[0]:.2f}% in float32, {accuracies[1]:.2f}% in int8, "
            f"{np.mean(before == after):.1%} of the labels kept, drift {np.mean(rounded.drift - exact.drift):+.3f}"
        )
    spread = statistics.stdev(losses) if len(losses) > 1 else 0
    yield f"Points lost: {statistics.mean(losses):.2f} ± {spread:.2f}, at most {max(losses):.2f}"
