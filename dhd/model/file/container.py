"""The bytes of a `.dhd` file: safetensors with one JSON record, and the checks that they pass before use."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from dhd.data.images.labels import MAX_CLASSES
from dhd.errors import DhdError
from dhd.files import StrPath, check_local, replacing
from dhd.model.file.tensor_types import has_first_layout, layout_checksum

FORMAT_VERSION = 3
MAX_HEADER_BYTES = 16 * 2**20

Record = dict[str, Any]

_KEY, _LAYOUT = "dhd", "layout_checksum"
_LENGTH_BYTES = 8


def write_container(path: StrPath, record: Record, tensors: dict[str, Tensor]) -> None:
    """Write contiguous CPU `tensors` and their `record` under a temporary name, and rename it."""
    if broken := next((name for name in tensors if name.startswith("weights.") and tensors[name].isnan().any()), None):
        raise DhdError(f"{path}: was not written, since {broken} holds NaN.")
    record = {**record, _LAYOUT: layout_checksum(tensors)}
    sealed = {**record, "checksum": _checksum(record, tensors)}
    content = safetensors.torch.save(tensors, {_KEY: json.dumps(sealed)})
    _check_header_length(path, content)
    with replacing(path) as draft:
        draft.write_bytes(content)


def read_container(path: StrPath) -> tuple[Record, dict[str, Tensor]]:
    """The record and the tensors of a file that is whole, within the limits and of a known version."""
    check_local(path, "A model")
    if not Path(path).is_file():
        raise DhdError(f"{path}: {'is a folder, not a model' if Path(path).is_dir() else 'no such file'}.")
    try:
        with Path(path).open("rb") as stream:
            start = stream.read(_LENGTH_BYTES + 1)
        if start[_LENGTH_BYTES:] != b"{":
            raise DhdError(f"{path}: is not a .dhd model{'' if start else ': it is empty'}.")
        _check_header_length(path, start)
        os.fspath(path).encode()  # safetensors would raise the same type as it does for damage.
        with safetensors.safe_open(os.fspath(path), "pt") as file, torch.inference_mode(False):
            record = _checked_record(path, file.metadata() or {})
            # Copies, so that the model does not depend on a mapped file that may be overwritten.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - not a dict
        expected = record.pop("checksum")
        if expected != _checksum(record, tensors) or not _has_its_layout(record, tensors):
            raise DhdError(f"{path}: is damaged: its contents have changed since it was written. Copy it again.")
    except OSError as error:
        raise DhdError(f"{path}: cannot be read ({error.strerror or error}).") from error
    except UnicodeEncodeError as error:
        raise DhdError(f"{path}: cannot be opened by safetensors, since its path is not UTF-8. Rename it.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DhdError(f"{path}: is damaged or cut off. Copy it again.") from error
    return record, tensors


def _check_header_length(path: StrPath, start: bytes) -> None:
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        raise DhdError(f"{path}: has a header of {length:,} bytes, and the limit for a model is {MAX_HEADER_BYTES:,}.")


def _checked_record(path: StrPath, metadata: dict[str, str]) -> Record:
    if _KEY not in metadata:
        raise DhdError(f"{path}: is not a .dhd model, but another safetensors file. dhd.attach takes your own model.")
    record = json.loads(metadata[_KEY])
    if record["format_version"] > FORMAT_VERSION:
        raise DhdError(
            f"{path}: has format version {record['format_version']}, and this dhd reads up to {FORMAT_VERSION}. "
            "Upgrade dhd."
        )
    classes = record["classes"]
    if len(classes) > MAX_CLASSES:
        raise DhdError(f"{path}: has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
    named = isinstance(classes, list) and all(isinstance(name, str) for name in classes)
    if not named or len(set(classes)) < len(classes):
        raise DhdError(f"{path}: is damaged: its classes are not a list of different names.")
    return record


def _has_its_layout(record: Record, tensors: dict[str, Tensor]) -> bool:
    """Takes the layout's checksum out of `record`."""
    if _LAYOUT in record:
        return bool(record.pop(_LAYOUT) == layout_checksum(tensors))
    return has_first_layout(record, tensors)


def _checksum(record: Record, tensors: dict[str, Tensor]) -> str:
    """safetensors notices a wrong length, but a flipped bit or a run of zeros would only change the predictions."""
    checksum = zlib.crc32(json.dumps(record).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
