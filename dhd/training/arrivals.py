"""Where a stream's batches come from: stored data in a chosen order, or any iterable."""

import copy
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from dhd.data import Files, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.batches.samples import content_order
from dhd.data.images.conversion import Conversion
from dhd.data.images.frames import is_cut_off_end
from dhd.data.images.labels import NoLabelsError
from dhd.data.images.skipping import check_readable, sort_out, warn_skipped
from dhd.data.sets.arriving import Arrival
from dhd.errors import DhdError
from dhd.model.model import Model
from dhd.progress import track
from dhd.training.checkpoint import fingerprint
from dhd.training.identity import data_identity


@dataclass(frozen=True)
class Stored:
    """Images in the order in which they stream, with their `labels` if the model knows those.

    The `faults` of videos that are cut off come after them.
    """

    images: ImageSet
    labels: list[str] | None
    faults: Sequence[DhdError] = ()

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
        ends = {index for index in range(len(images) * images.has_frames()) if is_cut_off_end(images.name(index))}
        faults = sort_out(images, sorted(ends))[1]
        if 0 < len(ends) < len(images):
            good = [index for index in range(len(images)) if index not in ends]
            images, labels = images.subset(good), labels and [labels[index] for index in good]
        check_readable(images)
        if shuffle_seed is None:
            return cls(images, labels, faults)
        order = np.random.default_rng(shuffle_seed).permutation(content_order(images))
        return cls(images.subset(order), labels and [labels[index] for index in order], faults)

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
        if self.faults:
            raise self.faults[0]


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
