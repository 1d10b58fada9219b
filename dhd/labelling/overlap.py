"""Keeping the images that taught a model out of all that measures it."""

import warnings
from collections.abc import Collection

import numpy as np

from dhd.data import ImageSet, LabelledImages
from dhd.data.images.marks import marked
from dhd.data.images.marks import marks as marks
from dhd.errors import DhdError
from dhd.model.model import Model


def has_taught(images: ImageSet, model: Model) -> np.ndarray:
    """For each image, whether its label has taught `model`. Whatever teaches it adds `marks` to its `learnt_from`."""
    return marked(images, model.learnt_from)


def unlearnt(labelled: LabelledImages, learnt: Collection[str]) -> LabelledImages:
    """Without the images whose marks are in `learnt`, which a warning counts."""
    known, origin = marked(labelled.images, learnt), labelled.images.origin
    if not known.any():
        return labelled
    if known.all():
        raise DhdError(f"{origin}: the model learns from the labels of all these images, so they cannot measure it.")
    warnings.warn(
        f"{origin}: {known.sum()} of its images are left out, since their labels teach the model.", stacklevel=1
    )
    return labelled.subset(np.flatnonzero(~known).tolist())


def untaught(source: LabelledImages, given: ImageSet) -> LabelledImages:
    """A `source` to replay, without the `given` images. Their labels could not referee a run that replayed them."""
    if (known := marked(source.images, marks(given))).all():
        raise DhdError(f"{source.images.origin}: has only the images of --learn-from. Leave out the source.")
    return source.subset(np.flatnonzero(~known).tolist())
