"""A run's progress on disk, from which it goes on to the weights of an unbroken run."""

import hashlib
import io
import json
import pickle
import time
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dhd import processes
from dhd.drift.tally import DomainTally
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable, replacing

State = dict[str, Any]

CHECKPOINT_VERSION = 3
# Under ten, since a checkpoint has to wait for the end of a step.
_SECONDS_APART = 8.0
_MOST_OF_THE_TIME = 0.02
_DAMAGE = zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError, TypeError


class Checkpoint:
    """One file. `saved` is the state to go on from, or None to start from the beginning.

    `identity` names all that decides the run's result, as JSON values under names that a message can show.
    """

    def __init__(self, path: StrPath, identity: Mapping[str, object], resume: bool) -> None:
        check_writable(path)
        self.path = Path(path)
        self._identity = json.loads(json.dumps({**identity, "number of processes": processes.count()}))
        if not resume and processes.rank() == 0 and self.path.exists():
            warnings.warn(f"{path}: is left from a stopped run. Without resume, this run replaces it.", stacklevel=2)
        content = _shared_content(self.path) if resume else None
        self.saved: State | None = None if content is None else self._checked(content)
        self._written_at, self._cost = time.monotonic(), 0.0

    @property
    def affordable(self) -> bool:
        """Whether a checkpoint now would keep their cost under 2% of the run."""
        return time.monotonic() - self._written_at >= self._cost / _MOST_OF_THE_TIME

    @property
    def due(self) -> bool:
        """Whether it is time for the next one."""
        return time.monotonic() - self._written_at >= _SECONDS_APART and self.affordable

    def write(self, state: State) -> None:
        """Replace the file. `state` holds tensors, numbers and text, in dicts and lists."""
        started = time.monotonic()
        if processes.rank() == 0:
            content = io.BytesIO()
            torch.save({"version": CHECKPOINT_VERSION, "identity": self._identity, "state": state}, content)
            with replacing(self.path) as draft:
                draft.write_bytes(content.getbuffer())
        self._written_at = time.monotonic()
        self._cost = self._written_at - started

    def _checked(self, content: bytes) -> State:
        identity, state = _unpacked(self.path, content)
        if changed := _differences(identity, self._identity):
            raise DhdError(
                f"{self.path}: is from a run that differs in {', '.join(changed)}. "
                "Repeat that run, or start again without resume."
            )
        return state


def stopped_identity(path: StrPath | None, resume: bool) -> State:
    """The identity of the run that is to be resumed, or nothing if there is none."""
    content = _shared_content(Path(path)) if path is not None and resume else None
    return {} if content is None else _unpacked(Path(str(path)), content)[0]


def open_checkpoint(path: StrPath | None, identity: Mapping[str, object], resume: bool) -> Checkpoint | None:
    """A checkpoint if there is a `path`."""
    if path is None and resume:
        raise DhdError("resume needs the checkpoint's path too.")
    return None if path is None else Checkpoint(path, identity, resume)


def fingerprint(parts: Iterable[Tensor | bytes | str]) -> str:
    """A short digest of data or weights, for an identity."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        else:
            digest.update(part if isinstance(part, bytes) else f"{part!r}".encode())
    return digest.hexdigest()[:32]


def _shared_content(path: Path) -> bytes | None:
    """As the first process reads it, since other machines may not see its disk."""
    try:
        return processes.collect(path.read_bytes() if processes.rank() == 0 and path.exists() else None)[0]
    except OSError as error:
        raise DhdError(f"{path}: cannot be read ({error.strerror}).") from error


def _unpacked(path: Path, content: bytes) -> tuple[State, State]:
    """The identity and the state."""
    try:
        # torch writes checksums, and does not read them.
        if zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise zipfile.BadZipFile
        stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        version, identity, state = stored["version"], stored["identity"], stored["state"]
    except _DAMAGE as error:
        raise DhdError(f"{path}: is not a checkpoint, or is damaged. Delete it to start again.") from error
    if version > CHECKPOINT_VERSION:
        raise DhdError(f"{path}: is a checkpoint of a newer dhd. Upgrade dhd.")
    for migrate in (_from_version_1, _from_version_2)[version - 1 :]:
        migrate(state)
    if version < 3:
        _to_one_opinion(identity, state)
    return identity, state


def _differences(stored: Mapping[str, object], current: Mapping[str, object]) -> list[str]:
    """Names that only the current run has are settings that a later release added, and do not count."""
    return [name for name, value in stored.items() if current.get(name) != value]


def _from_version_1(state: State) -> None:
    """A stream had its referee's counts and its drift's sums in one module, under other names, and no guard."""
    if "watch" in state:
        state["trainer"]["guard"], state["referee"] = None, {"recent": torch.zeros(5)}
    renamed = {"calming": "update", "looks": "pixels", "look_products": "pixel_products", "points": "embeddings"}
    for name, sums in state.pop("watch", {}).items():
        first, *path = (renamed.get(word, word) for word in name.split("."))
        state.setdefault("domains" if path else "referee", {})[".".join(path) or first] = sums


def _from_version_2(state: State) -> None:
    """A stream's drift had a third signal. A tally without `class_drift` measured in another way, and starts again."""
    if sums := state.get("domains"):
        sums["update.signals"] = sums["update.signals"][:, :2]
        if "tally.class_drift" not in sums:
            sums |= DomainTally(*sums["tally.embeddings"].shape).state_dict(prefix="tally.")


def _to_one_opinion(identity: State, state: State) -> None:
    """A run had no witness and no shares, and kept what its own vote or teacher needed. That is formed again."""
    if identity.get("verb") == "adapt":
        identity |= {"witness": "none", "shares": None, "new backbone": None, "labels": identity.get("labels")}
        identity.pop("vote", None)  # The small net's default is another now.
        if identity["labels"]:
            state["fits"] = []
        for saved in filter(None, state["fits"]):
            saved["batches"]["target"] = saved["batches"]["target"][:0]  # It may now draw from fewer images.
    elif "referee" in state:
        identity["shares"], weights = None, state["trainer"]["method"]["state"]
        for name in [name for name in weights if name.startswith(("earlier.", "running_vote."))]:
            del weights[name]
        state["referee"]["recent"] = state["referee"]["recent"][:2]
