"""What a `.dhd` file holds: one JSON record, and groups of tensors. docs/file-format.md describes it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.file.container import Record, read_container, write_container
from dhd.model.file.migrations import Groups, migrate
from dhd.model.memory import Memory
from dhd.model.profile import SourceProfile
from dhd.model.provenance import ID_DIGITS, provenance


class Contents(NamedTuple):
    """`groups` has the tensors of the weights, the memory, the statistics, the profile and the marks, each by name."""

    record: Record
    groups: Groups

    @classmethod
    def read(cls, path: StrPath) -> "Contents":
        """From a file of any version."""
        record, tensors = read_container(path)
        contents = cls(record, {})
        for key, tensor in tensors.items():
            group, _, name = key.partition(".")
            contents.groups.setdefault(group, {})[name] = tensor
        with _blaming(path):
            migrate(*contents)
        return contents

    def write(self, path: StrPath) -> None:
        """Under a temporary name, which is then renamed."""
        # Copies, since safetensors refuses tied weights and channels-last strides.
        tensors = {
            f"{group}.{name}": tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        write_container(path, self.record, tensors)

    def id(self) -> str:
        """A digest of what the model computes and what it was made from, and not of the day or of any score.

        It reads only what every version of the format has, so a file keeps its id in later releases.
        """
        record, history = self.record, self.record["history"]
        choices = [record[key] for key in ("classes", "preprocessing", "calibration")]
        digest = hashlib.sha256(json.dumps([*choices, provenance(history)["parent"]], sort_keys=True).encode())
        weights = [tensor for _, tensor in sorted(self.groups["weights"].items())]
        others = self.groups.get("memory", {}).get("images"), self.groups.get("profile", {}).get("pixel_means")
        for tensor in (*weights, *(one for one in others if one is not None)):
            digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()[:ID_DIGITS]

    def summary(self) -> dict[str, Any]:
        """What `Model.info` returns."""
        record, architecture = self.record, self.record["architecture"]
        memory, profile = Memory(**self.groups["memory"]), SourceProfile(**self.groups["profile"])
        # A student's profile was scored against a teacher, so it holds no accuracy.
        scored = 0 if any(stage["verb"] == "distil" for stage in record["history"]) else profile.n
        of_source = sum(stage.get("marked", 0) for stage in record["history"])
        summary = {
            "id": self.id(),
            **provenance(record["history"]),
            "dhd_version": record["dhd_version"],
            **{key: record[key] for key in ("format_version", "classes", "preprocessing", "augment", "history")},
            "calibration": record["calibration"],
            "labels_learnt": len(record["learnt_from"]) + len(self.groups["marks"]["pixels"]) - of_source,
            "backbone": architecture["name"],
            "source_heads": ["margin", *record["scalar_heads"]] if profile.n else [],
            "library": architecture["library"],
            "library_version": architecture["version"],
            "images": len(memory),
            "check_images": int(memory.check.sum()),
            "target_images": int((memory.stage > 0).sum()),
            "source_accuracy": profile.accuracy if scored else None,
            "source_images_scored": scored,
            "held_out": bool(profile.held_out),
        }
        return json.loads(json.dumps(summary))


def describe_file(path: StrPath) -> dict[str, Any]:
    """A file's summary, without building its network."""
    with _blaming(path):
        return Contents.read(path).summary()


@contextmanager
def _blaming(path: StrPath) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, RuntimeError, ZeroDivisionError) as error:
        raise DhdError(f"{path}: is damaged ({error}).") from error
