"""Reading what `torch.save` wrote, with inert stand-ins for the objects that only their own code could build."""

import argparse
import warnings
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import torch

from dhd.files import StrPath


class Unread:
    """Takes the place of an object such as a NumPy score, a path or a scheduler, and keeps nothing of it."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _PlainDictionary:
    """Takes the place of a kind of dictionary, such as Lightning's `AttributeDict`, and keeps its entries."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def unpickle(path: StrPath) -> object:
    """Imports and calls nothing that the file names, beyond what `weights_only` allows."""
    # The training scripts of timm and torchvision save their arguments too.
    with torch.serialization.safe_globals([argparse.Namespace]), warnings.catch_warnings(action="ignore"):
        foreign: list[str] = []
        with suppress(ValueError):  # The format from before torch 1.6 cannot be searched.
            foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [
            (_PlainDictionary if name.lower().endswith("dict") else Unread, name) for name in foreign
        ]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
