"""What a `.dhd` file holds: one JSON record, and groups of tensors. docs/file-format.md describes it."""

import hashlib
import json
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.file.container import Record, read_container, write_container
from dhd.model.memory import Memory
from dhd.model.profile import SourceProfile
from dhd.model.provenance import ID_DIGITS, provenance

_STORED_AS = {"profile.pixel_means": "profile.look_means", "profile.pixel_whitening": "profile.look_whitening"}


class Contents(NamedTuple):
    """`groups` has the tensors of the weights, the memory, the statistics and the profile, each by name."""

    record: Record
    groups: dict[str, dict[str, Tensor]]

    @classmethod
    def read(cls, path: StrPath) -> "Contents":
        """From a file of any version."""
        record, tensors = read_container(path)
        names, contents = {stored: name for name, stored in _STORED_AS.items()}, cls(record, {})
        for key, tensor in tensors.items():
            group, _, name = names.get(key, key).partition(".")
            contents.groups.setdefault(group, {})[name] = tensor
        for version, migrate in _MIGRATIONS.items():
            if record["format_version"] <= version:
                migrate(contents)
        # Domains that were measured before there was a `class_drift` are marked by zeros.
        if "signal_means" in (profile := contents.groups.get("profile", {})):
            profile.setdefault("class_drift", torch.zeros_like(profile["signal_means"]))
        return contents

    def write(self, path: StrPath) -> None:
        """Under a temporary name, which is then renamed."""
        flat = {f"{group}.{name}": one for group, members in self.groups.items() for name, one in members.items()}
        # Copies, since safetensors refuses tied weights and channels-last strides.
        tensors = {
            _STORED_AS.get(key, key): tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for key, tensor in flat.items()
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
        summary = {
            "id": self.id(),
            **provenance(record["history"]),
            "dhd_version": record["dhd_version"],
            **{key: record[key] for key in ("format_version", "classes", "preprocessing", "augment", "history")},
            "calibration": record["calibration"],
            "labels_learnt": len(record["learnt_from"]),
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


def _from_version_1(contents: Contents) -> None:
    contents.record.update(calibration=None, learnt_from=[])
    contents.groups.get("profile", {})["logit_spreads"] = torch.zeros(2)


# Each brings the contents of its version to the next. `format_version` stays the file's own.
_MIGRATIONS = {1: _from_version_1}


def describe_file(path: StrPath) -> dict[str, Any]:
    """A file's summary, without building its network."""
    contents = Contents.read(path)
    try:
        return contents.summary()
    except (KeyError, TypeError, RuntimeError, ZeroDivisionError) as error:
        raise DhdError(f"{path}: is damaged ({error}).") from error
