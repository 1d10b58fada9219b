"""A model that may be harmed never replaces the only copy of its input."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dhd.errors import DhdError
from dhd.files import replacing
from dhd.model.file.contents import Contents


def spare_input(path: Path, history: Sequence[Mapping[str, Any]]) -> None:
    """If `path` holds a model from before a run of this `history` that changed weights unproven, copy it."""
    unproven = [at for at, stage in enumerate(history, 1) if stage.get("step") and stage["outcome"] != "helped"]
    inputs = {stage.get("parent") for stage in history[: max(unproven, default=0)]}
    held = None
    with suppress(DhdError):  # Then it is no model.
        held = Contents.read(path).id() if inputs and path.is_file() else None
    if held and held in inputs and not (copy := path.with_name(f"{path.stem}.{held}{path.suffix}")).exists():
        with replacing(copy) as draft:
            shutil.copy(path, draft)
        warnings.warn(
            f"{path}: nothing proves that the new model is better, so the old one stays as {copy}.", stacklevel=3
        )
