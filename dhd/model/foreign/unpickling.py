"""Reading what `torch.save` wrote, with inert stand-ins for the objects that only their own code could build."""

import io
import pickle
import warnings
from collections import OrderedDict
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor

from dhd.files import StrPath


class Saved(dict[Any, Any]):
    """Takes the place of an object of the class named `kind`. It keeps its attributes and entries, and does nothing."""

    kind = ""
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: object) -> None:
        pass

    def __call__(self, *_: object) -> "Saved":
        return Saved()

    def __setstate__(self, state: object) -> None:
        self.update(state if isinstance(state, dict) else {})

    def extend(self, _: object) -> None:
        """For a kind of list."""


class _Reader(pickle.Unpickler):
    """Imports nothing. All that a file can call makes a stand-in, a plain container or a view of its own numbers."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive, self._folder = archive, archive.namelist()[0].partition("/")[0]
        self._storages: dict[str, Tensor] = {}
        super().__init__(io.BytesIO(archive.read(f"{self._folder}/data.pkl")), encoding="utf-8")

    def find_class(self, module: str, name: str) -> Any:
        builders = {
            "OrderedDict": OrderedDict,
            "set": set,
            "_rebuild_tensor_v2": lambda numbers, start, shape, strides, *_: numbers.as_strided(shape, strides, start),
            "_rebuild_parameter": lambda tensor, *_: tensor,
            "_rebuild_parameter_with_state": lambda tensor, *_: tensor,
            "_rebuild_from_type_v2": lambda build, _, given, __: build(*given),
        }
        return builders.get(name) or type(name, (Saved,), {"kind": f"{module}.{name}"})

    def persistent_load(self, place: Any) -> Tensor:
        _, kind, key, *_ = place
        if key not in self._storages:
            content = bytearray(self._archive.read(f"{self._folder}/data/{key}"))
            dtype = torch.serialization.StorageType(kind.__name__).dtype
            self._storages[key] = torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)
        return self._storages[key]


def unpickle(archive: ZipFile) -> object:
    """In any protocol of pickle."""
    return _Reader(archive).load()


def unpickle_early(path: StrPath) -> object:
    """The format from before torch 1.6, as far as `weights_only` allows."""
    # The training scripts of timm and torchvision save their arguments too.
    with torch.serialization.safe_globals([(Saved, "argparse.Namespace")]), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)
