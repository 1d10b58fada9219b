"""Time a whole adaptation step beside the bare network: python -m benchmarks.step M.dhd TARGET

The bare network is its forward and backward pass, in the same mode, on as many ready-made images,
and a forward pass on those that the step shows to the original network for distillation.
The two take turns, so that both meet the same noise.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import typer

import dhd
from dhd.data import open_images
from dhd.data.augment import ImageViews
from dhd.data.batch import Feed
from dhd.data.samples import FittedImages
from dhd.methods import METHODS
from dhd.methods.base import Setup
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.tuning import Tuning
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

CPU = torch.device("cpu")


def adaptation_step(model: dhd.Model, target: FittedImages, name: str) -> tuple[Callable[[], None], Callable[[], None]]:
    """One step of a method, with its data, and the bare pass over as many images."""
    model = model.copy_to(CPU)
    recipe = METHODS[name]
    settings = recipe.Settings.defaults(Tuning.of(model.encoder.pretrained, fine_tune=True))
    network = model.network
    method = recipe(Setup.of(model, frozen=False), settings)
    method.refresh(model.observe(Embedder(model.encoder).batches(target)))
    memory = model.memory.replayed
    feed = Feed("the target", ImageViews(model.augment, CPU), memory.images, memory.labels, target)
    batches = feed.batches(settings.source_batch, settings.target_batch, CPU)
    trainer = Trainer(method.train(), Runtime(CPU))
    seen: list[torch.Tensor] = []
    taught: list[torch.Tensor] = []

    def note(module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if isinstance(module, Encoder):
            (seen if module is network.encoder else taught).append(inputs[0])

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        trainer.step(next(batches))
    bare = model.copy_to(CPU).network.train(network.training)

    def bare_pass() -> None:
        bare.zero_grad()
        bare(seen[0]).sum().backward()
        with torch.no_grad():
            for inputs in taught:
                bare(inputs)

    return lambda: trainer.step(next(batches)), bare_pass


def median_times(*steps: Callable[[], None], rounds: int, warm_up: int = 3) -> list[float]:
    """Milliseconds for each of `steps`, after a warm-up."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds + warm_up):
        for step, taken in zip(steps, times, strict=True):
            started = time.perf_counter()
            step()
            taken.append(1000 * (time.perf_counter() - started))
    return [statistics.median(taken[warm_up:]) for taken in times]


def main(model: Path, target: Path, rounds: int = 200) -> None:
    """A pretrained backbone is fine-tuned, since a frozen one is no part of a step."""
    loaded = dhd.load(model)
    images = FittedImages(open_images(target), loaded.preprocessing)
    for name in "double-head", "double-head-paper":
        whole, bare = median_times(*adaptation_step(loaded, images, name), rounds=rounds)
        print(f"{name}: {whole:.1f} ms a step, {bare:.1f} ms bare, {whole / bare:.2f}×")


if __name__ == "__main__":
    typer.run(main)
