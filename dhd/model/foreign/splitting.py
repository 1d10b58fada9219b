"""Cutting a whole classifier in two, at the layer that gives its logits."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dhd.errors import DhdError, did_you_mean

# How the head's input leaves a `forward` whose code is not ours. An exception would upset `torch.export`.
_TAPPED: ContextVar[list[Tensor]] = ContextVar("tapped")


class Head(NamedTuple):
    """The `name` of a whole classifier's last layer, and the shape of its `output` for one image."""

    name: str
    output: list[int]


class _Tap(nn.Module):
    def __init__(self, output: list[int]) -> None:
        super().__init__()
        self.output = output

    def forward(self, features: Tensor) -> Tensor:
        _TAPPED.get().append(features)
        return features.new_zeros(features.shape[0], *self.output)


class UpToTheHead(nn.Module):
    """What `whole` gives its head. Whatever its `forward` does after that, such as a softmax, is not used."""

    def __init__(self, whole: nn.Module) -> None:
        super().__init__()
        self.whole = whole

    def forward(self, pixels: Tensor) -> Tensor:
        tapped: list[Tensor] = []
        _TAPPED.set(tapped)
        self.whole(pixels)
        return tapped.pop()


def split(whole: nn.Module, head: Head) -> tuple[nn.Module, nn.Module]:
    """The features and the classifier. `whole` gives up its `head`."""
    classifier = whole.get_submodule(head.name)
    whole.set_submodule(head.name, _Tap(head.output))
    return UpToTheHead(whole), classifier


@torch.no_grad()
def find_head(whole: nn.Module, pixels: Tensor, classes: int | None, named: str | None = None) -> Head:
    """The last layer to run whose output, for these trial `pixels`, says what the model's does.

    Of several, one with that many `classes` is preferred. A user's `named` layer is only checked.
    """
    layers = {name: layer for name, layer in whole.named_modules() if name and _can_classify(layer)}
    if named is not None and named not in layers:
        hint = did_you_mean(named, layers) or f" The last ones are {', '.join([*layers][-3:])}."
        raise DhdError(f"The model has no linear layer, or part with one, that is named {named!r}.{hint}")
    started: list[str] = []
    outputs: dict[str, Tensor] = {}

    def before(name: str, _: nn.Module, inputs: tuple[object, ...]) -> None:
        # A part that is given the image is the whole model in a wrapper.
        if len(inputs) == 1 and isinstance(inputs[0], Tensor) and inputs[0].shape != pixels.shape:
            started.append(name)

    def after(name: str, _: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Tensor) and len(output) == len(pixels):
            outputs[name] = output.clone()

    with ExitStack() as hooks:
        for name in layers if named is None else [named]:
            hooks.enter_context(layers[name].register_forward_pre_hook(partial(before, name)))
            hooks.enter_context(layers[name].register_forward_hook(partial(after, name)))
        try:
            answers = list(tensors_in(whole(pixels)))
        except Exception as error:  # A user's module can raise anything.
            raise DhdError(f"The model failed on images of shape {list(pixels.shape)}: {error}") from error
    if any(answer.isnan().any() for answer in answers):
        raise DhdError("The model's answer is NaN. Its weights may be from a run that diverged.")
    once = [name for name in reversed(started) if name in outputs and started.count(name) == 1]
    heads = [
        name
        for name in once
        if any(_says_the_same(outputs[name].reshape(len(pixels), -1), answer) for answer in answers)
    ]
    if not heads:
        which = "No single layer gives" if named is None else f"The layer {named} does not give"
        raise DhdError(
            f"{which} the model's answer. Put all that follows the features in one submodule, or pass the features "
            "and the classifier as two modules."
        )
    name = next((name for name in heads if outputs[name][0].numel() == classes), heads[0])
    return Head(name, list(outputs[name].shape[1:]))


def tensors_in(output: object) -> Iterator[Tensor]:
    """Those that a module returned, alone or in a tuple, a dictionary or an object. Logits come first."""
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, tuple | list):
        for part in output:
            yield from tensors_in(part)
    else:
        parts = output if isinstance(output, Mapping) else getattr(output, "__dict__", {})
        for name in sorted(parts, key=lambda name: (name != "logits", name != "pooler_output")):
            yield from tensors_in(parts[name])


def _can_classify(layer: nn.Module) -> bool:
    return any(isinstance(part, nn.Linear | nn.Conv2d) for part in layer.modules())


def _says_the_same(logits: Tensor, answer: Tensor) -> bool:
    """Whether `answer` is the logits, or the probabilities that they stand for, or their logarithms."""
    if answer.numel() != logits.numel() or not answer.is_floating_point():
        return False
    forms = (logits, logits.sigmoid()) if logits.shape[1] == 1 else (logits, logits.softmax(1), logits.log_softmax(1))
    return any(torch.allclose(form, answer.reshape(logits.shape), rtol=1e-4, atol=1e-6) for form in forms)
