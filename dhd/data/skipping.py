"""Leaving broken images out."""

import warnings

from dhd.data.files import SKIP_ADVICE
from dhd.data.image_set import ImageSet
from dhd.errors import DhdError


def readable_indices(images: ImageSet) -> list[int]:
    """Decode every image, and name each broken one in a warning.

    This is done first, so that a run knows its data, and a resumed one finds the same.
    """
    from dhd.progress import track

    readable, faults = [], []
    for index in track(range(len(images)), "Checking images"):
        try:
            images.read(index)
        except DhdError as fault:
            faults.append(str(fault).removesuffix(SKIP_ADVICE))
        else:
            readable.append(index)
    if not readable:
        raise DhdError(f"{images.origin} has no image that can be read. The first: {faults[0]}")
    for cause in faults:
        warnings.warn(f"Skipped: {cause}", stacklevel=1)
    if len(faults) > 1:
        warnings.warn(f"{images.origin}: skipped {len(faults)} of {len(images)} images.", stacklevel=1)
    return readable
