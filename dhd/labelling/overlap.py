"""Keeping the images that taught a model out of all that measures it."""

import warnings
from collections.abc import Collection

from dhd.data import ImageSet, LabelledImages
from dhd.errors import DhdError
from dhd.model.model import Model

_MARK_BYTES = 8


def marks(images: ImageSet) -> list[str]:
    """What a model's file keeps to know each image again: the start of its digest."""
    return [images.digest(index)[:_MARK_BYTES].hex() for index in range(len(images))]


def unlearnt(labelled: LabelledImages, learnt: Collection[str]) -> LabelledImages:
    """Without the images whose marks are in `learnt`, which a warning counts."""
    known, origin = set(learnt), labelled.images.origin
    kept = [index for index, mark in enumerate(marks(labelled.images)) if mark not in known] if known else None
    if kept is None or len(kept) == len(labelled.labels):
        return labelled
    if not kept:
        raise DhdError(f"{origin}: the model learns from the labels of all these images, so they cannot measure it.")
    count = len(labelled.labels) - len(kept)
    warnings.warn(f"{origin}: {count} of its images are left out, since their labels teach the model.", stacklevel=1)
    return labelled.subset(kept)


def untaught(source: LabelledImages, given: ImageSet) -> LabelledImages:
    """A `source` to replay, without the `given` images. Their labels could not referee a run that replayed them."""
    known = set(marks(given))
    if not (kept := [index for index, mark in enumerate(marks(source.images)) if mark not in known]):
        raise DhdError(f"{source.images.origin}: has only the images of --learn-from. Leave out the source.")
    return source.subset(kept)


def check_unseen(images: ImageSet, model: Model) -> None:
    """Refuse the images that `model` was trained on, which it knows by those that are in its memory."""
    for index, held in enumerate(model.source.memory.replayed.of_source.holds(images, model.preprocessing)):
        if held:
            advice = "Give labelled images that it has never seen."
            raise DhdError(f"{images.origin}: the model was trained on {images.name(index)!r}. {advice}")
