"""A file of weights in the forms that people save, read without running any code from it."""

import argparse
import json
import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn

from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.foreign.unpickling import Unread, unpickle

# In order of preference, where a file holds several sets of tensors.
_STATE_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "module", "weights")
_SETTINGS_KEYS = ("args", "hyper_parameters", "config", "meta")
# DataParallel and torch.compile add these, around the whole model or around any part of it.
_WRAPPERS = ("module", "_orig_mod")
_COUNTERS = ("num_batches_tracked", "n_averaged")
_PLACE_IN_A_SEQUENTIAL = re.compile(r"(\.\d+)+$")
_MOST_NAMED = 5
_ADVICE = "Save the weights alone, with torch.save(model.state_dict(), path)."


@dataclass(frozen=True)
class Weights:
    """The `tensors` of the file at `path` by name, and the other `notes` that were saved beside them."""

    path: StrPath
    tensors: dict[str, Tensor]
    notes: dict[str, Any]
    moved: str = ""

    @classmethod
    def read(cls, path: StrPath) -> "Weights":
        """From safetensors, or from `torch.save`."""
        if not Path(path).is_file():
            raise DhdError(f"{path}: there is no such file of weights.")
        try:
            saved = _read_safetensors(path) if Path(path).suffix.lower() == ".safetensors" else unpickle(path)
        except Exception as error:  # Each reader raises many types on a file that is not its own.
            needed = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"holds a {needed[1]}, and opening that could run code" if needed else "is not a file of weights"
            raise DhdError(f"{path}: {cause}. {_ADVICE}") from error
        if not isinstance(saved, Mapping):
            held = (
                "an object whose code would have to run" if isinstance(saved, Unread) else f"a {type(saved).__name__}"
            )
            raise DhdError(f"{path}: holds {held}, and not weights by name. {_ADVICE}")
        state = _state_in(saved, path)
        notes = {key: value for key, value in saved.items() if value is not state}
        for settings in map(saved.get, _SETTINGS_KEYS):
            settings = vars(settings) if isinstance(settings, argparse.Namespace) else settings
            notes = {**settings, **notes} if isinstance(settings, Mapping) else notes
        tensors = {_plain(name): value for name, value in state.items() if isinstance(value, Tensor)}
        return cls(path, tensors, {key: value for key, value in notes.items() if value is not None})

    def meant_for(self, module: nn.Module) -> dict[str, Tensor]:
        """The tensors that have a name in `module`, by that name."""
        own = {_plain(name): name for name in module.state_dict()}
        prefix = self._prefixes(own)[0]
        return {name: self.tensors[prefix + plain] for plain, name in own.items() if prefix + plain in self.tensors}

    def under_prefix_of(self, module: nn.Module) -> dict[str, Tensor]:
        """All the tensors in that part of the file which holds `module`, by their names within it."""
        prefix = self._prefixes(set(map(_plain, module.state_dict())))[0]
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}

    def with_head_named_as_in(self, module: nn.Module) -> "Weights":
        """People put a dropout before a library's last layer, or take one away, which changes the layer's name."""
        own = set(map(_plain, module.state_dict()))
        prefix, stored = self._prefixes(own)[0], set(self.under_prefix_of(module))
        layers = [
            {name.rpartition(".")[0] for name in names if not name.endswith(_COUNTERS)}
            for names in (stored - own, own - stored)
        ]
        if any(len(names) != 1 for names in layers):
            return self
        theirs, ours = (prefix + names.pop() for names in layers)
        if _PLACE_IN_A_SEQUENTIAL.sub("", theirs) != _PLACE_IN_A_SEQUENTIAL.sub("", ours):
            return self
        moved = {f"{theirs}.{part}": f"{ours}.{part}" for part in ("weight", "bias")}
        tensors = {moved.get(name, name): value for name, value in self.tensors.items()}
        return replace(self, tensors=tensors, moved=f"{theirs} is read as {ours}")

    def misfit(self, module: nn.Module) -> str:
        """In words, the weights that are missing, left over or of another shape. Empty if there are none."""
        own, given = module.state_dict(keep_vars=True), self.meant_for(module)
        plain = set(map(_plain, own))
        prefix, *copies = self._prefixes(plain)
        used = {start + name for start in (prefix, *copies) for name in plain}
        # safetensors keeps one name of a weight that has two.
        filled = {id(own[name]) for name in given}
        faults = {
            "it lacks": [name for name in own if id(own[name]) not in filled and not name.endswith(_COUNTERS)],
            # Beside the model, Lightning saves such things as the class weights of its loss. A matrix is a layer.
            "the model has no place for": [
                name
                for name, value in self.tensors.items()
                if name not in used and not name.endswith(_COUNTERS) and (name.startswith(prefix) or value.ndim > 1)
            ],
            "it has another shape for": [
                f"{name} ({list(value.shape)}, not {list(own[name].shape)})"
                for name, value in given.items()
                if value.shape != own[name].shape
            ],
        }
        return "; ".join(f"{fault} {_some(names)}" for fault, names in faults.items() if names)

    def load_into(self, module: nn.Module, what: str) -> None:
        """Give `module`, which the user knows as `what`, these weights, or refuse them."""
        if misfit := self.misfit(module):
            raise DhdError(f"{self.path}: does not fit {what}: {misfit}.")
        prefix, *copies = self._prefixes(set(map(_plain, module.state_dict())))
        if copies:
            warnings.warn(f"{self.path}: holds several models. The one under {prefix!r} is used.", stacklevel=1)
        if self.moved:
            warnings.warn(
                f"{self.path}: {self.moved}. If more than a dropout came before that layer, use --module.", stacklevel=1
            )
        module.load_state_dict(self.meant_for(module), strict=False)

    def _prefixes(self, names: Collection[str]) -> list[str]:
        """Under which the file has the most of those `names`, such as the attribute that holds a model in Lightning."""
        counts = {"": 0}
        for stored in self.tensors:
            for start in (0, *(dot.end() for dot in re.finditer(r"\.", stored))):
                if stored[start:] in names:
                    counts[stored[:start]] = counts.get(stored[:start], 0) + 1
        most = max(counts.values())
        return [prefix for prefix, count in counts.items() if count == most]


def _read_safetensors(path: StrPath) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        notes = dict(file.metadata() or {})
        for key, text in notes.items():
            with suppress(ValueError):
                notes[key] = json.loads(text)
        return notes | {"state_dict": {name: file.get_tensor(name) for name in file.keys()}}  # noqa: SIM118


def _state_in(saved: Mapping[Any, Any], path: StrPath) -> Mapping[Any, Any]:
    inner = [key for key, value in saved.items() if _has_tensors(value)]
    if named := [key for key in _STATE_KEYS if key in inner] or (inner if len(inner) == 1 else []):
        names = {key: set(map(_plain, saved[key])) for key in inner}
        if sum(names[key] >= names[named[0]] for key in inner) > 1:  # Such as a moving average of the weights.
            warnings.warn(f"{path}: holds several models. The one under {named[0]!r} is used.", stacklevel=1)
        return saved[named[0]]
    if _has_tensors(saved):
        return saved
    entries = _some(list(map(str, inner or saved))) or "nothing"
    raise DhdError(f"{path}: has {entries}, and not one set of weights by name. {_ADVICE}")


def _has_tensors(value: object) -> bool:
    return isinstance(value, Mapping) and any(isinstance(part, Tensor) for part in value.values())


def _plain(name: object) -> str:
    return ".".join(part for part in str(name).split(".") if part not in _WRAPPERS)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
