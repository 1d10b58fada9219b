"""Reading images on several threads, a little ahead of whoever uses them. Imports no torch."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import numpy as np

from dhd.data.images.image_set import ImageSet

_MOST_THREADS, _AHEAD_A_THREAD, _BYTES_AHEAD = 8, 4, 128 * 2**20
_REQUESTS_AT_ONCE = 16

Result = TypeVar("Result")


def decoded(images: ImageSet, indices: Iterable[int] | None = None, side: int | None = None) -> Iterator[np.ndarray]:
    """Those images, or all, in order. With `side`, a large JPEG file may come smaller, but with no side under it."""
    return ahead(images, lambda index: images.read(index, side), indices)


def ahead(images: ImageSet, read: Callable[[int], Result], indices: Iterable[int] | None = None) -> Iterator[Result]:
    """`read` of each index of `images`, in order. An error is raised at its image's turn."""
    indices = iter(range(len(images)) if indices is None else indices)
    threads = _REQUESTS_AT_ONCE if images.is_remote() else _threads()
    if threads == 1 or len(images) < 2 or not images.suits_threads():
        yield from map(read, indices)
        return
    pool, pending = ThreadPoolExecutor(threads, "dhd-reader"), deque[Future[Result]]()
    try:
        pending.extend(pool.submit(read, index) for index in islice(indices, threads))
        largest = 1
        while pending:
            result = pending.popleft().result()
            largest = max(largest, getattr(result, "nbytes", 0))
            room = max(threads, min(_AHEAD_A_THREAD * threads, _BYTES_AHEAD // largest)) - len(pending)
            pending.extend(pool.submit(read, index) for index in islice(indices, max(0, room)))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _threads() -> int:
    """One for each core that this process may use, shared with the others that a launcher started here."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(_MOST_THREADS, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))
