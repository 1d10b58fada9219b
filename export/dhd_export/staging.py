"""Files take their final names together, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dhd_export.errors import ExportError
from dhd_export.scratch import scratch_folder


@contextmanager
def staged(out: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose `names` move into `out` if the block succeeds. A failure leaves no trace."""
    try:
        for name in names:
            if (out / name).is_dir():
                raise ExportError(f"{out / name} cannot be written: it is a folder.")
        with scratch_folder(out) as scratch:
            yield scratch
            for name in names:
                (scratch / name).replace(out / name)
    except OSError as error:
        raise ExportError(f"The folder {out} cannot be written: {error.strerror or error}.") from error
