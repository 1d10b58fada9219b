"""Where a stream's batches come from: stored data in a chosen order, paths as they arrive, or any iterable."""

import copy
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from dhd.data import Files, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.conversion import Conversion
from dhd.data.files import ImageFiles
from dhd.data.labels import NoLabelsError
from dhd.data.samples import content_order
from dhd.data.skipping import check_readable, sort_out, warn_skipped
from dhd.errors import DhdError
from dhd.model.model import Model
from dhd.progress import track
from dhd.training.checkpoint import fingerprint
from dhd.training.identity import data_identity

Arrival = tuple[ImageSet, list[str] | None]

_BYTES_AT_ONCE, _LONGEST_LINE = 2**16, 2**16


@dataclass(frozen=True)
class Stored:
    """Images in the order in which they stream, with their `labels` if the model knows those."""

    images: ImageSet
    labels: list[str] | None

    @classmethod
    def open(cls, target: Files, model: Model, shuffle_seed: int | None) -> "Stored":
        """Without a seed, in the data's own order. The shuffle starts from the content, which no label reaches."""
        labels: list[str] | None
        try:
            data = open_labelled(target, model.conversion)
        except DhdError as error:
            images, labels = open_images(target, model.conversion), None
            if not isinstance(error, NoLabelsError):
                _warn_unscored(error)
        else:
            images, labels = data.images, _known_labels(data, model)
        check_readable(images)
        if shuffle_seed is None:
            return cls(images, labels)
        order = np.random.default_rng(shuffle_seed).permutation(content_order(images))
        return cls(images.subset(order), labels and [labels[index] for index in order])

    @property
    def identity(self) -> str:
        """A digest of the images, their order, their names and their labels."""
        names = fingerprint(map(self.images.name, range(len(self.images))))
        return data_identity(self.images, [names], self.labels or [])

    def batches(self, size: int, start: int) -> Iterator[Arrival]:
        """From image number `start` on."""
        for first in track(range(start, len(self.images), size), "Streaming"):
            part = slice(first, first + size)
            yield self.images.subset(range(len(self.images))[part]), self.labels and self.labels[part]


@dataclass(frozen=True)
class Arriving:
    """One path a line. Relative ones start at `root`."""

    lines: BufferedIOBase
    root: Path | None
    skip_bad: bool
    conversion: Conversion

    identity = "standard input"

    def batches(self, size: int, start: int) -> Iterator[Arrival]:
        """Whatever has arrived, up to `size` at a time, so that no image waits for another. None comes twice.

        So a bad path stops the stream only after the good ones that came with it.
        """
        for names in self._names():
            faults: list[DhdError] = []
            for first in range(0, len(names), size):
                images = ImageFiles(self.identity, self.root or Path(), names[first : first + size])
                windowed = images.windowed(self.conversion)
                readable, found = sort_out(windowed, range(len(images)))
                faults += found
                if readable:
                    yield windowed.subset(readable), None
            stops = bool(faults) and not self.skip_bad
            warn_skipped(faults[stops:])
            if stops:
                raise faults[0]

    def _names(self) -> Iterator[list[str]]:
        unfinished = b""
        while chunk := self.lines.read1(_BYTES_AT_ONCE):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            if b"\0" in chunk or len(unfinished) > _LONGEST_LINE:
                raise DhdError("Standard input has to hold the paths of images, one a line.")
            yield _decoded(lines)
        yield _decoded([unfinished])


def batches_of(images: Iterable[Any], size: int, conversion: Conversion, skip_bad: bool) -> Iterator[list[Any]]:
    """Lists of up to `size` readable images or paths. A broken one that is not skipped ends its list, and raises."""
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise DhdError(f"run takes an iterable of images or paths, not {type(images).__name__}. Pass a folder to step.")
    batch: list[Any] = []
    for image in images:
        try:
            open_images([image], conversion).read(0)
        except DhdError as fault:
            if not skip_bad:
                yield from filter(None, [batch])
                raise
            warn_skipped([fault])
        else:
            # A camera may hand over each frame in the same buffer.
            batch.append(image.detach().clone() if isinstance(image, Tensor) else copy.deepcopy(image))
        del image
        if len(batch) == size:
            yield batch
            batch = []
    yield from filter(None, [batch])


def _decoded(lines: list[bytes]) -> list[str]:
    return [os.fsdecode(line).removeprefix("\ufeff").removesuffix("\r") for line in lines if line.strip()]


def _known_labels(data: LabelledImages, model: Model) -> list[str] | None:
    """A camera's folders may be named for days or sites."""
    try:
        data.indices(model.classes)
    except DhdError as error:
        _warn_unscored(error)
        return None
    return data.labels


def _warn_unscored(cause: DhdError) -> None:
    warnings.warn(f"{cause} The stream is not scored.", stacklevel=3)
