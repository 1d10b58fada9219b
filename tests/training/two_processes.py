"""Run alone or under torchrun, in a folder with m.dhd and data.npz: each method's gradient on one global batch."""

import sys
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

import dhd
from dhd import processes
from dhd.cli import main
from dhd.data.batches.augment import ImageViews
from dhd.data.batches.batch import Batch, Feed
from dhd.methods import METHODS, Setup
from dhd.model.embedder import Embedder
from dhd.model.profile import ClassStatistics
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

CHANGES = {"cdan": {"entropy": True}, "double-head": {"imagined": 8}, "coral": {"weight": 100}}


def class_means(statistics, count):
    labels = torch.arange(count) % len(statistics.mean)
    return statistics.mean[labels], labels


# Random draws differ between processes by design, so each gives way to something fixed.
@patch("dhd.methods.double_head.mix", lambda rows: rows / 2)
@patch.object(Batch, "mixup", staticmethod(lambda _: lambda rows: rows / 2))
@patch.object(ClassStatistics, "sample", class_means)
def gradients(model, target):
    runtime, found = Runtime.choose("cpu"), {}
    feed = Feed("test", ImageViews((), runtime.device), model.source.memory.images, model.source.memory.labels, target)
    outputs = model.observe(Embedder(model.encoder).batches(target))
    for name, recipe in METHODS.items():
        if "adapt" not in recipe.verbs:
            continue
        torch.manual_seed(0)
        settings = replace(recipe.Settings(), lr=0.0, **CHANGES.get(name, {}))
        method = recipe(Setup.of(model.copy_to(runtime.device), False, len(target)), settings)
        method.steps_done = 100
        for stage in method.stages():
            torch.manual_seed(0)
            method.stage = stage.name
            if stage.refreshes:
                method.refresh(outputs)
            Trainer(method.eval(), runtime).step(next(feed.batches(6, 10, runtime.device)))
            grads = [weight.grad.flatten() for weight in method.parameters() if weight.grad is not None]
            found[name, stage.name] = torch.cat(grads)
    return found


def command(line):
    with patch.object(sys, "argv", ["dhd", *line.split()]), suppress(SystemExit):
        main()


if __name__ == "__main__":
    target = torch.from_numpy(np.load("data.npz")["images"])
    torch.save(gradients(dhd.load("m.dhd"), target), f"gradients-{processes.rank()}.pt")
    save = dhd.Model.save

    def save_own(model, path):
        return save(model, f"{processes.rank()}-{path}")

    with patch.object(dhd.Model, "save", save_own):
        command("train data.npz --out t.dhd --size 12 --augment affine --set steps=4 --set head_epochs=2 --json")
        command("adapt m.dhd data.npz --out a.dhd --steps 4 --witness none --precision bf16")
    dhd.adapt(dhd.load("m.dhd"), target, method="dann", steps=4, witness="none").save(f"dann-{processes.rank()}.dhd")
