"""Whether a heatmap's peak is on a pasted object: python -m benchmarks.heatmaps DATA choosing|scoring

Each backbone gets two models from the same images. One names the object, and the other the background. A map that only
finds what stands out would put both peaks on the object.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from scipy.stats import spearmanr
from torch import Tensor
from torch.nn import functional

import dhd
from benchmarks.heatmaps.pasting import SIDE, Pasted, pasted
from benchmarks.heatmaps.tables import BACKBONES
from benchmarks.results import keep
from dhd.model.heatmaps import Layer, grad_cam, heatmap, hires_cam, last_layers

METHODS: dict[str, Callable[[list[Layer]], Tensor]] = {
    "HiResCAM, last layer": hires_cam,
    "Grad-CAM, last layer": lambda layers: grad_cam(layers[-1:]),
    "Grad-CAM, last 12 layers": grad_cam,
    "Positive terms alone, last layer": lambda layers: (layers[-1].gradient * layers[-1].values).relu().sum(0),
}
_SHUFFLED = 50


def main(data: Path, part: str) -> None:
    """Measure one part, and keep its figures."""
    taught, shown = pasted(data, part)
    figures: dict[str, object] = {"images": len(shown.images), "chance": shown.boxes.mean()}
    for backbone in BACKBONES:
        for named, labels in taught.labels.items():
            model = dhd.train((taught.images, labels), backbone=backbone, augment="none", device="cpu")
            predicted = model.predict(shown.images, device="cpu").labels
            right = np.equal(predicted, shown.labels[named])
            if part == "choosing":
                measured = _choosing(model, shown, predicted)
            else:
                hits, measured = _scoring(model, shown, predicted, shuffling=named == "object")
                measured |= _mistakes(model, shown, predicted, hits) if named == "object" else {}
            figures[f"{backbone} {named}"] = {"accuracy": right.mean(), **measured}
            print(backbone, named, figures[f"{backbone} {named}"], flush=True)
    keep(f"heatmaps-{part}", f"python -m benchmarks.heatmaps DATA {part}", figures)


def _choosing(model: dhd.Model, shown: Pasted, predicted: list[str]) -> dict[str, float]:
    hits: dict[str, list[bool]] = {name: [] for name in METHODS}
    for image, label, box in zip(shown.images, predicted, shown.boxes, strict=True):
        layers = last_layers(model.encoder, model.network.on_embeddings(), image, model.classes.index(label))
        for name, method in METHODS.items():
            hits[name].append(
                _on(box, functional.interpolate(method(layers)[None, None], SIDE, mode="bilinear").numpy())
            )
    return {name: float(np.mean(found)) for name, found in hits.items()}


def _scoring(
    model: dhd.Model, shown: Pasted, predicted: list[str], shuffling: bool
) -> tuple[np.ndarray, dict[str, float]]:
    own = list(map(partial(heatmap, model), shown.images, predicted))
    hits = np.array(list(map(_on, shown.boxes, own)))
    figures = {"peak": hits.mean()}
    if shuffling:
        pairs = zip(own, map(partial(heatmap, _shuffled(model)), shown.images[:_SHUFFLED], predicted), strict=False)
        # A blank map has no ranks, and nothing in common with any other.
        alike = [spearmanr(*pair, axis=None).statistic if all(map(np.any, pair)) else 0 for pair in pairs]
        figures["correlation when shuffled"] = np.mean(alike)
    return hits, figures


def _mistakes(model: dhd.Model, shown: Pasted, predicted: list[str], hits: np.ndarray) -> dict[str, float]:
    """A peak off the object is right if the background decided. The background alone then gives the same answer."""
    truth = shown.labels["object"]
    right, of_the_truth = np.equal(predicted, truth), hits.copy()
    for at in np.flatnonzero(~right):
        of_the_truth[at] = _on(shown.boxes[at], heatmap(model, shown.images[at], truth[at]))
    same = np.equal(model.predict(shown.bare, device="cpu").labels, predicted)
    return {
        "peak of right answers": hits[right].mean(),
        "peak of the true class": of_the_truth.mean(),
        "background decides, peak off": same[~hits].mean(),
        "background decides, peak on": same[hits].mean(),
    }


def _shuffled(model: dhd.Model) -> dhd.Model:
    twin, generator = model.copy_to(torch.device("cpu")), torch.Generator().manual_seed(0)
    for weight in twin.network.classifier.parameters():
        weight.data = weight.data.flatten()[torch.randperm(weight.numel(), generator=generator)].view_as(weight)
    return twin


def _on(box: np.ndarray, heat: np.ndarray) -> bool:
    assert heat.size == box.size
    return bool(heat.any() and box.flat[heat.argmax()])


if __name__ == "__main__":
    typer.run(main)
