"""The layers of a model that was pickled whole: how they differ from a module's, and building the plain ones again."""

import inspect
import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import nn

from dhd.model.backbones.fetched import Config
from dhd.model.foreign.unpickling import Saved

# Those that their constructor's arguments describe in full.
_PLAIN = {
    *("Linear", "Conv2d", "BatchNorm1d", "BatchNorm2d", "LayerNorm", "GroupNorm", "Dropout", "Dropout2d", "Identity"),
    *("Flatten", "MaxPool2d", "AvgPool2d", "AdaptiveAvgPool2d", "AdaptiveMaxPool2d", "Softmax", "LogSoftmax"),
    *("ReLU", "ReLU6", "LeakyReLU", "PReLU", "ELU", "SELU", "GELU", "SiLU", "Mish", "Hardswish", "Tanh", "Sigmoid"),
}
_LIBRARIES = ("torch", "torchvision", "timm")
# Layers and settings that leave an answer as it is.
_IDLE_LAYER = re.compile(r"Drop.*|StochasticDepth|Identity")
_IDLE_SETTING = re.compile(r"_.*|.*drop.*|p|training|inplace|momentum|aux_logits|num_classes|fused_attn|grad_check.*")


class Change(NamedTuple):
    """A `saved` layer that is not the module's of that `name`, and `how`."""

    name: str
    saved: Saved
    how: str


def is_module(value: object) -> bool:
    """Whether this was a torch module."""
    return isinstance(value, Saved) and "_modules" in value


def is_plain(value: object) -> bool:
    """Whether it is a number, a text, None or a list of those."""
    return all(map(is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, int | float | str | None)


def changes(saved: Saved, module: nn.Module, name: str = "") -> Iterator[Change]:
    """The outermost layers that would compute something else."""
    if all(map(_IDLE_LAYER.fullmatch, (type(saved).__name__, type(module).__name__))):
        return
    if how := next(_differences(saved, module), None):
        yield Change(name, saved, how)
        return
    for child in _children(saved):
        yield from changes(saved["_modules"][child], module.get_submodule(child), f"{name}.{child}".lstrip("."))


def described(saved: Saved) -> Config | None:
    """What `built` takes, if it is made of torch's plain layers alone."""
    kind = type(saved).__name__
    if not saved.kind.startswith("torch.nn.") or _has_own_code(saved):
        return None
    if kind == "Sequential":
        layers = [[name, described(layer)] for name, layer in saved["_modules"].items()]
        return {"kind": kind, "layers": layers} if all(layer for _, layer in layers) else None
    if kind not in _PLAIN:
        return None
    given = {**saved, **({"bias": False} if saved["_parameters"].get("bias", True) is None else {})}
    settings = {name: given[name] for name in inspect.signature(getattr(nn, kind)).parameters if name in given}
    return {"kind": kind, "settings": settings} if all(map(is_plain, settings.values())) else None


def built(layer: Config) -> nn.Module:
    """With weights still to be loaded."""
    if layer["kind"] == "Sequential":
        return nn.Sequential(OrderedDict((name, built(inner)) for name, inner in layer["layers"]))
    if layer["kind"] not in _PLAIN:
        raise ValueError(f"{layer['kind']!r} is not one of torch's plain layers")
    return getattr(nn, layer["kind"])(**{name: _as_tuple(value) for name, value in layer["settings"].items()})


def _differences(saved: Saved, module: nn.Module) -> Iterator[str]:
    own, library = vars(module), type(module).__module__.partition(".")[0]
    kinds = {type(one).__name__.replace("SyncBatchNorm", "BatchNorm2d") for one in (saved, module)}
    if len(kinds) > 1 or (library in _LIBRARIES and not saved.kind.startswith(f"{library}.")):
        yield f"is a {saved.kind}, and not a {type(module).__module__}.{type(module).__name__}"
    if _has_own_code(saved) and not _has_own_code(own):
        yield "has a hook or a forward of its own"
    for name in own.keys() & saved.keys():
        theirs, ours = _as_tuple(saved[name]), _as_tuple(own[name])
        if not _IDLE_SETTING.fullmatch(name) and is_plain(theirs) and is_plain(ours) and theirs != ours:
            yield f"has {name}={theirs!r}, and not {ours!r}"
    theirs, ours = (sorted(_children(one) + _filled(one["_parameters"])) for one in (saved, own))
    if theirs != ours:
        yield f"differs in {', '.join(sorted({*theirs} ^ {*ours}))}"


def _has_own_code(layer: dict[str, Any]) -> bool:
    return "forward" in layer or bool(layer.get("_forward_hooks") or layer.get("_forward_pre_hooks"))


def _children(layer: dict[str, Any]) -> list[str]:
    return [name for name in _filled(layer["_modules"]) if not name.startswith("drop_path")]


def _filled(parts: dict[str, Any]) -> list[str]:
    return [name for name, part in parts.items() if part is not None]


def _as_tuple(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
