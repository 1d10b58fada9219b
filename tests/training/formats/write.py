"""Write checkpoints in today's format: python -m tests.training.formats.write VERB...

Only a new version needs it, and only for the verbs whose state it changes.
"""

import json
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np

import dhd
from dhd.training.arrivals import Stored
from dhd.training.checkpoint import CHECKPOINT_VERSION, Checkpoint
from dhd.training.trainer import Trainer
from dhd.workflows.stream_files import FileStream
from tests.model.formats import write as models

FOLDER = Path(__file__).parent
STEPS, STEPS_KEPT = 4, 2
# Arithmetic, since a checkpoint knows its data by content and a font's pixels may change.
LABELS = np.arange(64) % 3
IMAGES = ((np.arange(64 * 49).reshape(64, 7, 7) ** 2 % 97) + 70 * LABELS[:, None, None]).astype(np.uint8)


def source_model():
    return dhd.load(models.FOLDER / "version-1-attached.dhd", models.own_modules)


def train(checkpoint, settings):
    settings = {"steps": STEPS, "head_epochs": 1, "anneal": False, **settings}
    settings.pop("target_batch", None)
    options = {"size": 4, "augment": "affine", "device": "cpu"}
    return dhd.train((IMAGES, LABELS), settings=settings, checkpoint=checkpoint, resume=True, **options)


def adapt(checkpoint, settings, **added):
    settings = {"steps": STEPS, "anneal": False, "lr": 0.01, **settings}
    options = {"select": False, "witness": "none", "device": "cpu", **added}
    return dhd.adapt(source_model(), IMAGES, settings=settings, checkpoint=checkpoint, resume=True, **options)


def stream(checkpoint, settings):
    model = source_model()
    settings = {"target_batch": len(IMAGES) // STEPS, "repeats": 1, "warm_up": 1, "lr": 0.01, **settings}
    # This model is so unsure of these images that the guard would allow no step. Version 1 had none.
    settings.setdefault("guard", False)
    running = FileStream(model, settings=settings, device="cpu")
    running.consume(Stored.open(IMAGES, model, 0), None, checkpoint, resume=True)
    return running.result()


RUNS = {run.__name__: run for run in (train, adapt, stream)}


@contextmanager
def stopping():
    """Checkpoint at every step, and stop as Ctrl-C does after `STEPS_KEPT` of them."""
    step, taken = Trainer.step, []

    def counted(*arguments):
        if len(taken) == STEPS_KEPT:
            raise KeyboardInterrupt
        taken.append(step(*arguments))

    with (
        mock.patch.object(Checkpoint, "due", True),
        mock.patch.object(Trainer, "step", counted),
        suppress(KeyboardInterrupt),
    ):
        yield


def main(verbs):
    """Beside each goes what the finished run predicts, and its settings, since a default may change."""
    for verb in verbs:
        run, path = RUNS[verb], FOLDER / f"version-{CHECKPOINT_VERSION}-{verb}.checkpoint"
        model = run(path, {})
        path.unlink()
        with stopping():
            run(path, {})
        probabilities = np.round(model.predict(IMAGES[:6]).probabilities.tolist(), 6).tolist()
        expected = {"settings": model.history[-1]["settings"], "probabilities": probabilities}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
