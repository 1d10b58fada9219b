"""A file of weights in the forms that people save, read without running any code from it."""

import argparse
import json
import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from dhd.errors import DhdError
from dhd.files import StrPath

# In order of preference, where a file holds several sets of tensors.
_STATE_KEYS = ("state_dict", "model_state_dict", "model", "model_state", "net", "module", "weights")
_SETTINGS_KEYS = ("args", "hyper_parameters", "config", "meta")
# DataParallel and torch.compile add these, around the whole model or around any part of it.
_WRAPPERS = ("module", "_orig_mod")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Weights:
    """The `tensors` of the file at `path` by name, and the other `notes` that were saved beside them."""

    path: StrPath
    tensors: dict[str, Tensor]
    notes: dict[str, Any]

    @classmethod
    def read(cls, path: StrPath) -> "Weights":
        """From safetensors, or from `torch.save`."""
        if not Path(path).is_file():
            raise DhdError(f"{path}: there is no such file of weights.")
        try:
            saved = _read_safetensors(path) if Path(path).suffix.lower() == ".safetensors" else _read_pickle(path)
        except Exception as error:  # Each reader raises many types on a file that is not its own.
            needed = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"holds a {needed[1]}, and opening that could run code" if needed else "is not a file of weights"
            raise DhdError(f"{path}: {cause}. Save them with torch.save(model.state_dict(), path).") from error
        if not isinstance(saved, Mapping):
            raise DhdError(f"{path}: holds a {type(saved).__name__}, and not weights by name.")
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

    def misfit(self, module: nn.Module) -> str:
        """In words, the weights that are missing, left over or of another shape. Empty if there are none."""
        own, given = module.state_dict(keep_vars=True), self.meant_for(module)
        plain = set(map(_plain, own))
        prefix, *copies = self._prefixes(plain)
        used = {start + name for start in (prefix, *copies) for name in plain}
        # safetensors keeps one name of a weight that has two.
        filled = {id(own[name]) for name in given}
        faults = {
            "it lacks": [name for name in own if id(own[name]) not in filled and "num_batches_tracked" not in name],
            # Beside the model, Lightning saves such things as the class weights of its loss. A matrix is a layer.
            "the model has no place for": [
                name
                for name, value in self.tensors.items()
                if name not in used and (name.startswith(prefix) or value.ndim > 1)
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


def _read_pickle(path: StrPath) -> object:
    # The training scripts of timm and torchvision save their arguments too.
    with torch.serialization.safe_globals([argparse.Namespace]), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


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
        return saved[named[0]]
    if _has_tensors(saved):
        return saved
    entries = _some(list(map(str, inner or saved))) or "nothing"
    raise DhdError(f"{path}: has {entries}. Save the model's weights alone, or under state_dict or model.")


def _has_tensors(value: object) -> bool:
    return isinstance(value, Mapping) and any(isinstance(part, Tensor) for part in value.values())


def _plain(name: object) -> str:
    return ".".join(part for part in str(name).split(".") if part not in _WRAPPERS)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
