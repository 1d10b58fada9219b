"""The types and shapes of a `.dhd` file's tensors, which its checksum leaves out."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

# Each letter is one length throughout a file.
_FIRST_LAYOUT: dict[str, tuple[torch.dtype, tuple[str | int, ...]]] = {
    "memory.images": (torch.uint8, ("N", "H", "W", 3)),
    "memory.labels": (torch.int64, ("N",)),
    "memory.check": (torch.bool, ("N",)),
    "memory.stage": (torch.int64, ("N",)),
    "memory.embeddings": (torch.float32, ("N", "M")),
    "statistics.mean": (torch.float32, ("C", "E")),
    "statistics.std": (torch.float32, ("C", "E")),
    "statistics.counts": (torch.int64, ("C",)),
    "profile.shares": (torch.float32, ("C",)),
    "profile.held_out": (torch.bool, ()),
    "profile.confusion": (torch.int32, ("C", "C")),
    "profile.confidence_quantiles": (torch.float32, (101,)),
    "profile.margin_quantiles": (torch.float32, (101,)),
    "profile.look_means": (torch.float32, ("D", "C", 14)),
    "profile.look_whitening": (torch.float32, ("D", 14, 14)),
    "profile.directions": (torch.float32, ("D", "C", "P")),
    "profile.signal_means": (torch.float32, ("D", "C", 3)),
    "profile.signal_weights": (torch.float32, ("D", 3)),
    "profile.score_quantiles": (torch.float32, ("D", 3, 101)),
    "profile.calibration_images": (torch.float32, ("D",)),
}


def layout_checksum(tensors: Mapping[str, Tensor]) -> str:
    """Eight hex digits that cover each tensor's name, type and shape."""
    lines = [f"{name} {tensors[name].dtype} {list(tensors[name].shape)}\n" for name in sorted(tensors)]
    return f"{zlib.crc32(''.join(lines).encode()):08x}"


def has_first_layout(record: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> bool:
    """For a file from before there was a `layout_checksum`. Its weights are left to `check_weight_types`."""
    height, width = record["preprocessing"]["crop"] or record["preprocessing"]["size"]
    lengths = {"C": len(record["classes"]), "H": height, "W": width}
    for name, tensor in tensors.items():
        if name.startswith("weights."):
            continue
        dtype, axes = _FIRST_LAYOUT[name]
        named = zip(axes, tensor.shape, strict=True)
        shape = tuple(lengths.setdefault(axis, length) if isinstance(axis, str) else axis for axis, length in named)
        if (tensor.dtype, tensor.shape) != (dtype, shape):
            return False
    return True


def check_weight_types(stored: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> None:
    """Raise `ValueError` for a weight of another type. Loading compares only the shapes, and converts the rest."""
    for name in stored.keys() & wanted.keys():
        found, own = stored[name].dtype, wanted[name].dtype
        # A module may be built in another precision than it was saved in.
        if found != own and not (found.is_floating_point and own.is_floating_point and found.itemsize != own.itemsize):
            raise ValueError(f"{name} is stored as {found}, and not as {own}")
