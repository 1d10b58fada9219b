"""A pass over any number of images, a stretch at a time, here or on a cluster. Imports no torch."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from dhd.cluster import Cluster
from dhd.data.images.ahead import ahead
from dhd.data.images.image_set import DIGEST_BYTES, ImageSet, Joined, Measure
from dhd.data.images.skipping import sort_out
from dhd.errors import DhdError
from dhd.progress import silenced, track

# One process and a cluster cut the images alike, so their batches and roundings are the same.
STRETCH = 256
# A set that is no larger keeps its digests, which a run asks for again.
_REMEMBERED = 8192

Result = TypeVar("Result")
Faults = dict[int, DhdError]
Work = Callable[[ImageSet], Result]


def in_stretches(
    images: ImageSet, begin: Callable[[], Work[Result]], cluster: Cluster | None, description: str
) -> Iterator[tuple[range, Result]]:
    """Each stretch's places and result, in order. Each process calls `begin` once for the work that it will do."""
    if not (count := -(-len(images) // STRETCH)):
        return
    numbered = partial(_numbered, images, begin)
    results = cluster.map(numbered, count) if cluster else map(numbered(), range(count))
    for number, result in zip(track(range(count), description), results, strict=True):
        yield _places(images, number), result


def up_to_a_fault(work: Work[Result], images: ImageSet) -> tuple[Result | None, DhdError | None]:
    """The result for the `images` before the first that cannot be decoded, if there are any, and its fault."""
    try:
        return work(images), None
    except DhdError:
        if not (faults := undecodable(images)):
            raise
    return work(images.subset(range(first))) if (first := min(faults)) else None, faults[first]


def without_broken(work: Work[Result], images: ImageSet) -> tuple[Result | None, Faults]:
    """The result for those `images` that `work` can take, if there are any, and the others' faults by their places."""
    faults: Faults = {}
    # Most faults show in decoding. An image's shape may be refused only by the work itself.
    for find in (None, partial(undecodable, images), partial(_refused, work, images)):
        faults |= find([at for at in range(len(images)) if at not in faults]) if find else {}
        if len(faults) == len(images):
            return None, faults
        try:
            return work(images.subset(at for at in range(len(images)) if at not in faults)), faults
        except DhdError as error:
            fault = error
    raise fault


def by_content(images: ImageSet, cluster: Cluster | None = None) -> np.ndarray:
    """The images' indices in the order of their digests."""
    digests = np.empty(len(images), f"S{DIGEST_BYTES}")
    for places, found in in_stretches(images, lambda: _digests, cluster, "Ordering images"):
        digests[places.start : places.stop] = found
    return digests.argsort(kind="stable")


class _Stretch(Joined):
    """What is measured of its images is forgotten with it, and is not kept by the whole set."""

    def measured(self, measure: Measure, index: int) -> bytes:
        if index not in (known := self._measured.setdefault(measure, {})):
            part, place = self._locate(index)
            while isinstance(part, Joined):
                part, place = part._locate(place)
            was_known = place in part._measured.get(measure, {})
            known[index] = part.measured(measure, place)
            if not was_known:
                part._measured.get(measure, {}).pop(place, None)
        return known[index]


def _places(images: ImageSet, number: int) -> range:
    return range(len(images))[number * STRETCH :][:STRETCH]


def _numbered(images: ImageSet, begin: Callable[[], Work[Result]]) -> Callable[[int], Result]:
    work = begin()

    def numbered(number: int) -> Result:
        with silenced():
            return work((_Stretch if len(images) > _REMEMBERED else Joined)([images], _places(images, number)))

    return numbered


def _digests(images: ImageSet) -> list[bytes]:
    return list(ahead(images, images.digest))


def undecodable(images: ImageSet, places: Sequence[int] | None = None) -> Faults:
    """Of the images at `places`, or of all."""
    places = range(len(images)) if places is None else places
    readable, faults = sort_out(images, places)
    return dict(zip(sorted(set(places) - set(readable)), faults, strict=True))


def _refused(work: Work[Result], images: ImageSet, places: list[int]) -> Faults:
    faults = {}
    for place in places:
        try:
            work(images.subset([place]))
        except DhdError as fault:
            faults[place] = DhdError(f"{images.name(place)}: {fault}")
    return faults
