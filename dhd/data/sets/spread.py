"""Opening data whose images a cluster will read. Finding the broken ones is then its work too."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dhd.cluster import Cluster
from dhd.data.images.conversion import Conversion
from dhd.data.images.image_set import ImageSet
from dhd.data.images.skipping import cause_of, warn_skipped
from dhd.data.images.stretches import Faults, in_stretches, undecodable
from dhd.data.sets.files import Files
from dhd.data.sets.opening import Data, open_images, open_unchecked
from dhd.data.sets.stored import is_listing
from dhd.errors import DhdError

Result = TypeVar("Result")


def skips_bad(data: Data) -> bool:
    """Whether the user has asked to go on without broken images."""
    return isinstance(data, Files) and data.skip_bad


def with_missing(data: Data) -> Data:
    """A listed file that is missing is one more broken image. A broken shard is not, as its images have no names."""
    data = Files(data) if isinstance(data, str | os.PathLike) else data
    return replace(data, skip_bad=True) if isinstance(data, Files) and is_listing(data) else data


def open_with_broken(data: Data, conversion: Conversion) -> ImageSet:
    """No image is read."""
    return open_unchecked(with_missing(data), conversion)


def open_on(cluster: Cluster | None, data: Data, conversion: Conversion) -> ImageSet:
    """What `open_images` gives."""
    if not (cluster and skips_bad(data)):
        return open_images(data, conversion)
    images = open_with_broken(data, conversion)
    checked = in_stretches(images, lambda: lambda part: (None, undecodable(part)), cluster, "Checking images")
    readable = np.ones(len(images), bool)
    for places, (_, faults) in counting_broken(images, checked):
        warn_skipped(faults.values())
        readable[[places[at] for at in faults]] = False
    return images if readable.all() else images.subset(np.flatnonzero(readable))


def counting_broken(
    images: ImageSet, results: Iterable[tuple[range, tuple[Result, Faults]]]
) -> Iterator[tuple[range, tuple[Result, Faults]]]:
    """The same `results`. After them comes a warning if any of the `images` was broken, and an error if all were."""
    broken, first = 0, None
    for places, (result, faults) in results:
        broken, first = broken + len(faults), first or next(iter(faults.values()), None)
        yield places, (result, faults)
    if first and broken == len(images):
        raise DhdError(f"{images.origin} has no image that Ray's workers can read. The first: {cause_of(first)}")
    if broken:
        warnings.warn(f"{images.origin}: {broken:,} of {len(images):,} images could not be read.", stacklevel=1)
