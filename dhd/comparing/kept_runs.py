"""The scores of finished runs on disk, each under a digest of all that decides it."""

import inspect
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dhd import processes
from dhd.files import StrPath, check_writable, replacing
from dhd.methods.base import Adaptation
from dhd.training.checkpoint import fingerprint

Record = dict[str, Any]


class KeptRuns:
    """One small JSON file a run. `shared` names what all the runs have in common."""

    def __init__(self, folder: StrPath, shared: Mapping[str, object]) -> None:
        check_writable(folder, folder=True)
        self._folder = Path(folder)
        self._shared = {**shared, "dhd": version("dhd-adapt"), "processes": processes.count()}

    def recall(self, identity: Mapping[str, object]) -> Record | None:
        """The run's record. A damaged one counts as missing, since the run can be repeated."""
        try:
            record = json.loads(self._path(identity).read_text())
        except (OSError, ValueError):
            record = None
        # Processes have to agree on what to run, and other machines may not see the first one's disk.
        return processes.collect(record if isinstance(record, dict) else None)[0]

    def keep(self, identity: Mapping[str, object], record: Record) -> None:
        """Write the run's record."""
        if processes.rank() == 0:
            with replacing(self._path(identity)) as draft:
                draft.write_text(json.dumps(record))

    def _path(self, identity: Mapping[str, object]) -> Path:
        return self._folder / f"{fingerprint([json.dumps({**self._shared, **identity}, sort_keys=True)])}.json"


def code_identity(recipe: type[Adaptation]) -> str | None:
    """Of the files that define a method and its bases, or None if one has no file, as in a notebook."""
    try:
        kinds = [kind for kind in recipe.__mro__ if issubclass(kind, Adaptation)]
        return fingerprint([Path(inspect.getfile(kind)).read_bytes() for kind in kinds])
    except (OSError, TypeError):
        return None
