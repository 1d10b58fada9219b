"""Files take their final names together, or not at all."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dhd_export.errors import ExportError


@contextmanager
def staged(out: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose `names` move into `out` if the block succeeds. A failure leaves no trace."""
    created: list[Path] = []
    try:
        created = [folder for folder in (out, *out.parents) if not folder.exists()]
        for name in names:
            if (out / name).is_dir():
                raise ExportError(f"{out / name} cannot be written: it is a folder.")
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out) as scratch:
            yield Path(scratch)
            for name in names:
                Path(scratch, name).replace(out / name)
    except OSError as error:
        raise ExportError(f"The folder {out} cannot be written: {error.strerror or error}.") from error
    finally:
        for folder in created:
            with suppress(OSError):  # It stays if it holds files.
                folder.rmdir()
