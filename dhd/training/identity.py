"""Digests of a run's inputs, by which a checkpoint knows its own run."""

from itertools import chain

from torch import Tensor

from dhd.data import ImageSet, LabelledImages
from dhd.model.model import Model
from dhd.training.checkpoint import fingerprint


def data_identity(images: ImageSet, *labels: Tensor | list[str] | list[int]) -> str:
    """Of the images' content, in order, and of their labels."""
    named = (part if isinstance(part, Tensor) else repr(part) for part in labels)
    return fingerprint(chain(map(images.digest, range(len(images))), named))


def labelled_identity(data: LabelledImages | None) -> str | None:
    """The same for images that come with their labels."""
    return None if data is None else data_identity(data.images, list(data.labels))


def model_identity(model: Model) -> str:
    """Of the weights, the memory, and the choices that bind an adaptation."""
    weights, choices = model.modules.state_dict().values(), (model.classes, model.preprocessing, model.augment)
    return fingerprint([*weights, model.source.memory.images, model.source.memory.labels, repr(choices)])
