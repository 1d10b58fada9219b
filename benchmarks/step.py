"""Time a whole adaptation step beside the bare network: python -m benchmarks.step [M.dhd TARGET]

The bare network is its forward and backward pass, in the same mode, on as many ready-made images,
and a forward pass on those that the step shows to the original network for distillation.
The two take turns, so that both meet the same noise.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import torch
import typer

import dhd
from dhd.data import open_images
from dhd.data.batches.augment import ImageViews
from dhd.data.batches.batch import Feed
from dhd.data.batches.samples import FittedImages
from dhd.data.demo_digits import handwritten_digits, printed_digits
from dhd.devices import resolve_device, seeded
from dhd.methods import METHODS
from dhd.methods.base import Setup
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.tuning import Tuning
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

CPU = torch.device("cpu")


def adaptation_step(
    model: dhd.Model, target: FittedImages, name: str, device: torch.device
) -> tuple[Callable[[], None], Callable[[], None]]:
    """One step of a method, with its data, and the bare pass over as many images."""
    model = model.copy_to(device)
    recipe = METHODS[name]
    settings = recipe.Settings.defaults(Tuning.of(model.encoder.pretrained, fine_tune=True))
    network = model.network
    method = recipe(Setup.of(model, frozen=False), settings).to(device)
    method.refresh(model.observe(Embedder(model.encoder).batches(target)).to(device))
    memory = model.source.memory.replayed
    feed = Feed("the target", ImageViews(model.augment, device), memory.images, memory.labels, target)
    batches = feed.batches(settings.source_batch, settings.target_batch, device)
    trainer = Trainer(method.train(), Runtime(device))
    seen: list[torch.Tensor] = []
    taught: list[torch.Tensor] = []

    def note(module: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if isinstance(module, Encoder):
            (seen if module is network.encoder else taught).append(inputs[0])

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        trainer.step(next(batches))
    bare = model.copy_to(device).network.train(network.training)

    def bare_pass() -> None:
        bare.zero_grad()
        bare(seen[0]).sum().backward()
        with torch.no_grad():
            for inputs in taught:
                bare(inputs)

    return lambda: trainer.step(next(batches)), bare_pass


def median_times(
    *steps: Callable[[], None], rounds: int, clock: Callable[[], float] = time.perf_counter, warm_up: int = 3
) -> list[float]:
    """Milliseconds for each of `steps`, after a warm-up."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds + warm_up):
        for step, taken in zip(steps, times, strict=True):
            started = clock()
            step()
            taken.append(1000 * (clock() - started))
    return [statistics.median(taken[warm_up:]) for taken in times]


def main(
    model: Annotated[Path | None, typer.Argument(help="The default is a small net for 28 px digits.")] = None,
    target: Annotated[Path | None, typer.Argument(help="The default is the demo's handwritten digits.")] = None,
    rounds: int = 200,
    device: str = "cpu",
    cpu_time: Annotated[bool, typer.Option(help="Count only this process's time, on a busy machine.")] = False,
    out: Annotated[Path | None, typer.Option(help="A file for the table.")] = None,
) -> None:
    """A pretrained backbone is fine-tuned, since a frozen one is no part of a step."""
    place = resolve_device(device)
    brief = {"backbone": "small", "size": 28, "settings": {"steps": 20, "head_epochs": 1}, "device": device}
    loaded = dhd.load(model) if model else dhd.train(printed_digits(300, seed=0), **brief)
    images = FittedImages(open_images(target or handwritten_digits()[0][:300]), loaded.preprocessing)

    def clock() -> float:
        if place.type != "cpu":
            torch.accelerator.synchronize(place)
        return time.process_time() if cpu_time else time.perf_counter()

    table = "| Method | Whole step, ms | Bare network, ms | Ratio |\n|---|--:|--:|--:|\n"
    for name in "double-head", "double-head-paper":
        with seeded(0, place):
            whole, bare = median_times(*adaptation_step(loaded, images, name, place), rounds=rounds, clock=clock)
        table += f"| `{name}` | {whole:.1f} | {bare:.1f} | {whole / bare:.2f} |\n"
    print(table)
    if out:
        out.write_text(table)


if __name__ == "__main__":
    typer.run(main)
