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
    """If `path` holds what went into a run of this `history` that changed weights without proof of a gain, copy it."""
    inputs = {stage.get("parent") for stage in history if stage.get("step") and stage["outcome"] != "helped"}
    held = None
    with suppress(DhdError):  # Then it is no model.
        held = Contents.read(path).id() if inputs and path.is_file() else None
    if held and held in inputs and not (copy := path.with_name(f"{path.stem}.{held}{path.suffix}")).exists():
        with replacing(copy) as draft:
            shutil.copy(path, draft)
        warnings.warn(
            f"{path}: nothing proves that the new model is better, so the old one stays as {copy}.", stacklevel=3
        )
