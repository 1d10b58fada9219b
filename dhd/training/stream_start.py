"""The model that a stream began with, which its checkpoint needs even once the result has replaced it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dhd.files import replacing
from dhd.model.model import Model


@contextmanager
def starting_model(
    path: Path, out: Path, checkpoint: Path, copy: Path, resume: bool, load: Callable[[Path], Model]
) -> Iterator[Model]:
    """The model at `path`. If that is `out` too, a `copy` lasts as long as the checkpoint, for a resumed run."""
    model = load(path)
    if not (out.exists() and out.samefile(path)):
        yield model
        return
    if resume and checkpoint.exists() and copy.exists():
        first = load(copy)
        model = first if _streamed_from(model, first) else model
    else:
        with replacing(copy) as draft:
            shutil.copy(path, draft)
    try:
        yield model
    finally:
        if not checkpoint.exists():
            copy.unlink(missing_ok=True)


def _streamed_from(result: Model, first: Model) -> bool:
    *earlier, last = result.history
    return earlier == first.history and last["verb"] == "stream" and last.get("parent", first.id) == first.id
