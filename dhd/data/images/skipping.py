"""Finding broken images before the work starts, and leaving them out."""

import warnings
from collections.abc import Iterable

from dhd.data.images.ahead import ahead, decoded
from dhd.data.images.encoded import SKIP_ADVICE
from dhd.data.images.image_set import ImageSet
from dhd.errors import DhdError


def check_readable(images: ImageSet) -> None:
    """Decode every image, so that a broken one stops a long run at its start. No checkpoint outlives its repair."""
    from dhd.progress import track

    for _ in zip(track(range(len(images)), "Checking images"), decoded(images, side=1), strict=True):
        pass


def readable_indices(images: ImageSet) -> list[int]:
    """Decode every image, and name each broken one in a warning.

    This is done first, so that a run knows its data, and a resumed one finds the same.
    """
    from dhd.progress import track

    readable, faults = sort_out(images, track(range(len(images)), "Checking images"))
    if not readable:
        raise DhdError(f"{images.origin} has no image that can be read. The first: {cause_of(faults[0])}")
    warn_skipped(faults)
    if len(faults) > 1:
        warnings.warn(f"{images.origin}: skipped {len(faults)} of {len(images)} images.", stacklevel=1)
    return readable


def sort_out(images: ImageSet, indices: Iterable[int]) -> tuple[list[int], list[DhdError]]:
    """Those of `indices` that can be read, and the others' faults."""

    def tried(index: int) -> int | DhdError:
        try:
            images.read(index, 1)
        except DhdError as fault:
            return DhdError(str(fault))  # Its traceback would hold on to the file's bytes.
        return index

    outcomes = list(ahead(images, tried, indices))
    faults = [outcome for outcome in outcomes if isinstance(outcome, DhdError)]
    return [outcome for outcome in outcomes if not isinstance(outcome, DhdError)], faults


def warn_skipped(faults: Iterable[DhdError]) -> None:
    """Name each image that is left out."""
    for fault in faults:
        warnings.warn(f"Skipped: {cause_of(fault)}", stacklevel=1)


def cause_of(fault: DhdError) -> str:
    """Its message without the advice to skip the image."""
    return str(fault).removesuffix(SKIP_ADVICE)
