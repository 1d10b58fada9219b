"""TorchScript files. Their settings are in their graph, so it has to run once, and may only compute with tensors."""

import re
import warnings
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import torch
from torch import nn

from dhd.errors import DhdError

_PLAIN_STEP = re.compile(
    r"prim::(Constant|GetAttr|If|Loop|NumToTensor|RaiseException|Uninitialized|unchecked_cast|dtype|device"
    r"|(List|Tuple|Dict)(Construct|Unpack|Index))"
)


def open_script(archive: ZipFile) -> nn.Module:
    """Refuses one that could do anything else, such as read or write a file."""
    # Loading would run this method.
    if any(b"__setstate__" in archive.read(name) for name in archive.namelist() if "/code/" in name):
        odd: str | None = "__setstate__"
    else:
        with warnings.catch_warnings(action="ignore"):
            script = torch.jit.load(archive.filename, map_location="cpu")
        odd = next(_odd_steps(script.inlined_graph), None)
    if odd:
        raise DhdError(f"{archive.filename}: its TorchScript has {odd}, which is not run. Save its state_dict alone.")
    return script.float().eval()


def _odd_steps(block: Any) -> Iterator[str]:
    for node in block.nodes():
        computes = node.kind().startswith("aten::") and "filename" not in node.schema()
        if not (computes or _PLAIN_STEP.fullmatch(node.kind())):
            yield node.kind()
        for inner in node.blocks():
            yield from _odd_steps(inner)
