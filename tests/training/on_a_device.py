"""Every verb and method on a device: python -m tests.training.on_a_device DEVICE FOLDER

It prints, as JSON, each trial's name with its traceback, or with null if it passed.
"""

import json
import sys
import traceback
import warnings
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from torch import nn

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.methods import METHODS
from dhd.training.checkpoint import Checkpoint
from dhd.training.trainer import Trainer

DEVICE, FOLDER = sys.argv[1], Path(sys.argv[2])
_IMAGES, _LABELS = printed_digits(400, seed=0)
SOURCE, TARGET = ((_IMAGES[rows], _LABELS[rows]) for rows in np.array_split(np.flatnonzero(_LABELS < 3), 2))
QUICK = {"steps": 2, "head_epochs": 1, "source_batch": 6}
STUDENT = {"backbone": "small", "size": 8, "steps": 2, "correct": False, "timing": False}
TINY, _CREATE = "test_vit", timm.create_model


def own_modules():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()), nn.Linear(36, 3)


@cache
def model(kind):
    options = {"size": 8, "memory": 3, "source_heads": "margin,dann,cdan", "device": DEVICE}
    if kind == "small":
        return dhd.train(SOURCE, backbone="small", settings=QUICK, **options)
    return dhd.attach(*own_modules(), SOURCE, **options)


def adapt(kind, method="double-head", steps=2, **options):
    settings = {"target_batch": 6}
    return dhd.adapt(model(kind), TARGET[0], method=method, steps=steps, settings=settings, device=DEVICE, **options)


def stream(kind, method="crodobo"):
    return dhd.Stream(model(kind), method=method, device=DEVICE)


def assert_same(first, second):
    # A real GPU adds in no fixed order.
    tolerance = 0 if DEVICE == "pretend" else 1e-3
    ours, theirs = (one.copy_to(torch.device("cpu")).modules.state_dict() for one in (first, second))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)


def adapts(kind, method):
    adapted = adapt(kind, method)
    assert adapted.encoder.device.type == torch.device(DEVICE).type
    assert np.isfinite(adapted.predict(TARGET[0][:4], device=DEVICE).probabilities).all()


def streams(kind, method):
    """And goes on from a checkpoint as the unbroken stream does."""
    unbroken, resumed = stream(kind, method), stream(kind, method)
    unbroken.step(TARGET[0][:6], TARGET[1][:6])
    unbroken.save(FOLDER / f"{kind}-{method}")
    resumed.restore(FOLDER / f"{kind}-{method}")
    for one in unbroken, resumed:
        one.step(TARGET[0][6:12], TARGET[1][6:12])
    assert_same(unbroken.result(), resumed.result())
    assert resumed.evaluate(TARGET, ensemble=True).n == len(TARGET[1])


def resumes(kind, method):
    """An embedding's strong view draws from the device's generator, so that must be seeded and saved too."""
    unbroken, step, taken = adapt(kind, method, 3, select=False), Trainer.step, []

    def stopping(trainer, *arguments):
        step(trainer, *arguments)
        taken.append(trainer)
        if len(taken) == 3:
            raise KeyboardInterrupt

    run = partial(adapt, kind, method, 3, select=False, checkpoint=FOLDER / f"run-{kind}-{method}", resume=True)
    torch.rand(1, device=DEVICE)
    with patch.object(Checkpoint, "due", True), patch.object(Trainer, "step", stopping), suppress(KeyboardInterrupt):
        run()
    assert len(taken) == 3
    assert_same(run(), unbroken)


def predicts_as_the_cpu_does(kind):
    here, there = (model(kind).predict(TARGET[0], device=device, precision="fp32") for device in ("cpu", DEVICE))
    np.testing.assert_allclose(there.probabilities, here.probabilities, atol=1e-5)


def saves_and_exports():
    adapted = adapt("small", select=False, remember=1)
    adapted.save(FOLDER / "model.dhd")
    assert_same(dhd.load(FOLDER / "model.dhd"), adapted)
    assert dhd.export(adapted, FOLDER / "export", format="torchscript").difference < 1e-4


def adapts_without_a_source():
    features, classifier = own_modules()
    attached = dhd.attach(features, classifier, classes=["0", "1", "2"], size=8, device=DEVICE)
    adapted = dhd.adapt(attached, TARGET[0], steps=2, device=DEVICE)
    assert np.isfinite(adapted.predict(TARGET[0][:4], device=DEVICE).probabilities).all()


def is_advised(**options):
    with patch("timm.create_model", lambda name, pretrained, **more: _CREATE(name, **more)):
        result = dhd.adapt(model("frozen"), TARGET[0][:16], select=False, device=DEVICE, **options)
    assert result.history[-1]["witness"] == TINY
    assert np.isfinite(result.predict(TARGET[0][:4], device=DEVICE).probabilities).all()


def trials():
    few = tuple(part[:12] for part in TARGET)
    for kind in "small", "frozen":
        yield f"{kind}: predict", partial(predicts_as_the_cpu_does, kind)
        for method, recipe in METHODS.items():
            if "adapt" in recipe.verbs:
                yield f"{kind}: adapt {method}", partial(adapts, kind, method)
            if "stream" in recipe.verbs and (kind == "small" or method in ("crodobo", "tent", "double-head")):
                yield f"{kind}: stream {method}", partial(streams, kind, method)
        yield f"{kind}: resume", partial(resumes, kind, "dine" if kind == "small" else "double-head")
        yield f"{kind}: learn from labels", partial(adapt, kind, learn_from=few)
    yield "fine-tune", partial(adapt, "frozen", fine_tune=True)
    yield "witness", partial(is_advised, witness=TINY, learn_from=few, steps=2)
    yield "another backbone", partial(is_advised, backbone=TINY)
    yield "shares", partial(adapt, "small", shares="source", select=False)
    yield "accept", lambda: model("small").accept(TARGET[0], device=DEVICE).drift(TARGET[0], device=DEVICE)
    yield "calibrate", lambda: dhd.calibrate(model("small"), TARGET, device=DEVICE).evaluate(TARGET, device=DEVICE)
    yield "suggest", lambda: dhd.suggest(model("frozen"), TARGET[0], 5, device=DEVICE)
    yield "theory", lambda: dhd.theory(model("frozen"), TARGET[0], steps=2, device=DEVICE)
    compare = partial(dhd.compare, seeds=1, steps=2, labelled=TARGET, keep=FOLDER / "runs", device=DEVICE)
    yield "compare", lambda: compare(model("frozen"), TARGET[0], "double-head")
    yield "report", partial(adapt, "frozen", report=FOLDER / "report.html")
    yield "no source", adapts_without_a_source
    yield "distil", lambda: dhd.distil(model("frozen"), TARGET[0], **STUDENT, device=DEVICE)
    yield "save and export", saves_and_exports


def main():
    if DEVICE == "pretend":
        import tests.training.pretend_device  # noqa: F401
    warnings.simplefilter("ignore")
    torch.set_float32_matmul_precision("high")  # A common choice, which must not reach dhd's work.
    outcomes = {}
    with patch("dhd.source.heads._FEWEST_STEPS", 2), patch("dhd.model.witnesses.USUAL_WITNESS", "none"):
        for name, trial in trials():
            try:
                trial()
                outcomes[name] = None
            except BaseException:  # The pretend device's refusals are no Exception.
                outcomes[name] = traceback.format_exc()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
