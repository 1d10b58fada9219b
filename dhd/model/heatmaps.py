"""Which parts of an image speak for a class, for a network of any make.

No layer has to be named. Every module's output is watched, and those that lie on a grid over the image are known by
their shape: a convolution's maps with the channels first or last, and a transformer's tokens.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.errors import DhdError
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import Network

# A class token, a distillation token and registers.
_MOST_LEADING_TOKENS = 8
# Convolutions without padding change the proportions a little.
_MOST_SKEW = 0.25
# About a block and a half of a transformer.
_GATHERED_FROM = 12


class Layer(NamedTuple):
    """What a module gave, and a score's gradient by it, as [channels, rows, columns]."""

    values: Tensor
    gradient: Tensor
    has_class_token: bool


class _Grid(NamedTuple):
    rows: int
    columns: int
    channels_last: bool
    leading_tokens: int = 0

    def of(self, output: Tensor) -> Tensor:
        cells = output[0, self.leading_tokens :].movedim(-1, 0) if self.channels_last else output[0]
        return cells.detach().reshape(-1, self.rows, self.columns).float()


def hires_cam(layers: list[Layer]) -> Tensor:
    """Each cell's share of the score, to first order, in the last layer (HiResCAM: Draelos and Carin)."""
    return (layers[-1].gradient * layers[-1].values).sum(0).relu()


def grad_cam(layers: list[Layer]) -> Tensor:
    """Channels weighted by their mean gradient (Grad-CAM: Selvaraju et al.), above each layer's mean, and summed."""
    maps = [(one.gradient.mean((1, 2), keepdim=True) * one.values).sum(0) for one in layers]
    return torch.stack([(one - one.mean()).relu() for one in maps]).sum(0)


def evidence(layers: list[Layer]) -> Tensor:
    """The whole answer passes through the last grid, unless a class token has gathered it along the way."""
    return grad_cam(layers) if any(one.has_class_token for one in layers) else hires_cam(layers)


def heatmap(model: Model, image: np.ndarray, label: str) -> np.ndarray:
    """For uint8 [H, W, 3], a map from 0 to 1 that is to be stretched over the whole image. What is cropped is 0."""
    shape, index = model.preprocessing.shape, model.classes.index(label)
    total = torch.zeros(shape)
    for learner in model.network, *model.peers:
        assert isinstance(learner, Network)
        encoder = learner.encoder if isinstance(learner.encoder, Encoder) else model.encoder
        cells = evidence(last_layers(encoder, learner.on_embeddings(), image, index)).cpu()
        total = total + functional.interpolate(cells[None, None], shape, mode="bilinear")[0, 0]
    size = model.preprocessing.size
    resized = [size * side // min(image.shape[:2]) for side in image.shape[:2]] if isinstance(size, int) else size
    margins = [(spare // 2, spare - spare // 2) for spare in np.subtract(resized, shape)]
    return np.pad((total / total.max().clamp(min=torch.finfo().tiny)).numpy(), margins)


def last_layers(encoder: Encoder, heads: Callable[[Tensor], Tensor], image: np.ndarray, index: int) -> list[Layer]:
    """The last layers on the last grid that the class's logit, less the mean one, depends on."""
    shape, outputs = encoder.preprocessing.shape, dict[int, tuple[Tensor, _Grid]]()

    def watch(_: nn.Module, inputs: tuple[object, ...], output: object) -> None:
        output = output[0] if isinstance(output, tuple) and output else output
        # A dropout inside an attention only hands on what may look like a grid.
        handed_on = any(output is one for one in inputs) and id(output) not in outputs
        if isinstance(output, Tensor) and output.requires_grad and not handed_on:
            outputs.pop(id(output), None)  # What is changed in place counts from its last change.
            if grid := _grid(output.shape, shape, (earlier for _, earlier in reversed(outputs.values()))):
                outputs[id(output)] = output, grid

    with torch.inference_mode(False), torch.enable_grad(), ExitStack() as hooks:
        for module in encoder.modules():
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_hook(watch))
        pixels = encoder.preprocessing.resize(torch.from_numpy(image)[None]).to(encoder.device).requires_grad_()
        embedding = encoder(pixels)
        if not embedding.requires_grad:
            cause = "its forward passes no gradient, as under no_grad or after detach"
            raise DhdError(f"{encoder.architecture.name}: has no heatmaps, since {cause}.")
        logits, layers = heads(embedding)[0], list[Layer]()
        score = logits[index] - logits.mean()
        # From the end, and a few at a time, since a gradient costs more the further back it is wanted.
        while outputs and not layers:
            sides = outputs[next(reversed(outputs))][1][:2]
            keys = [key for key, (_, grid) in outputs.items() if grid[:2] == sides][-2 * _GATHERED_FROM :]
            alike, grids = zip(*map(outputs.pop, keys), strict=True)
            gradients = torch.autograd.grad(score, alike, retain_graph=True, materialize_grads=True)
            found = (
                Layer(grid.of(output), grid.of(gradient), grid.leading_tokens > 0)
                for output, grid, gradient in zip(alike, grids, gradients, strict=True)
            )
            layers = [one for one in found if one.gradient.any()]
    # An answer that no small change can move has no place in the image.
    return layers[-_GATHERED_FROM:] or [Layer(torch.zeros(1, 1, 1), torch.zeros(1, 1, 1), False)]


def _grid(size: torch.Size, shape: tuple[int, int], earlier: Iterable[_Grid]) -> _Grid | None:
    """How an output of that `size` lies over one image of that `shape`, if it does. Tokens keep an `earlier` grid."""
    height, width = shape
    if len(size) == 4 and size[0] == 1:
        layouts = _Grid(size[2], size[3], False), _Grid(size[1], size[2], True)
        skews = {one: abs(math.log(one.rows * width / (one.columns * height))) for one in layouts}
        grid = min(skews, key=skews.__getitem__)
        rounding = 1 / min(grid.rows, grid.columns)
        return grid if grid.rows * grid.columns > 1 and skews[grid] <= _MOST_SKEW + rounding else None
    if len(size) == 3 and size[0] == 1 and size[2] > 1:
        patches = sorted(range(1, min(shape) // 2 + 1), key=lambda side: height % side > 0 or width % side > 0)
        divided = ((to(height / side), to(width / side)) for side in patches for to in (math.floor, math.ceil))
        for rows, columns in chain((grid[:2] for grid in earlier), divided):
            if 0 <= (leading := size[1] - rows * columns) <= _MOST_LEADING_TOKENS:
                return _Grid(rows, columns, True, leading)
    return None
