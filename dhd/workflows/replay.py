"""What an adaptation replays, and what it adds to the memory for the next one."""

from dataclasses import replace

import torch
from torch import Tensor

from dhd.data import ImageSet, LabelledImages
from dhd.data.augment import EmbeddingViews, ImageViews
from dhd.data.batch import Feed
from dhd.data.samples import FittedImages, Samples
from dhd.errors import DhdError
from dhd.methods.base import Adaptation
from dhd.model.memory import Memory, first_of_each_class
from dhd.model.model import Model
from dhd.training.runtime import Runtime
from dhd.training.selection import Candidate

_CONFIDENT = 0.8


def check_needs(name: str, recipe: type[Adaptation], model: Model, has_source: bool) -> None:
    """Refuse a method that `model` cannot run, or a source that it would ignore."""
    if recipe.source == "needed" and not has_source and model.memory.check.all():
        raise DhdError(
            f"{name} replays source images, and this model holds none. Give it a source, or use the default."
        )
    if recipe.source == "unused" and has_source:
        raise DhdError(f"{name} uses no source images. Leave out the source.")
    if recipe.scalar_head and recipe.scalar_head not in model.scalar_heads:
        raise DhdError(
            f"{name} needs a {recipe.scalar_head} source head, and this model has none. "
            f"Train it with --source-heads margin,{recipe.scalar_head}."
        )


def adaptation_feed(
    model: Model, target: ImageSet, embeddings: Tensor | None, source: LabelledImages | None, runtime: Runtime
) -> Feed:
    """Batches of embeddings if the target's are given, and of images otherwise.

    The embeddings in `model`'s memory are brought in line: added if they are needed, dropped if they will go stale.
    """
    encoder = model.encoder
    if source is not None:
        source = without_check_images(source, model)
    if embeddings is None:
        model.memory = model.memory.without_embeddings()
    elif model.memory.embeddings is None and len(model.memory):
        stored = torch.cat([batch.cpu() for batch in encoder.fitted_batches(model.memory.images)])
        model.memory = replace(model.memory, embeddings=stored)
    memory = model.memory[~model.memory.check]
    labels = memory.labels if source is None else torch.from_numpy(source.indices(model.classes))
    samples: Samples
    if embeddings is None:
        samples = memory.images if source is None else FittedImages(source.images, model.preprocessing)
        views = ImageViews(model.augment, runtime.device)
        return Feed(target.origin, views, samples, labels, FittedImages(target, model.preprocessing))
    samples = embeddings[:0] if memory.embeddings is None else memory.embeddings
    if source is not None:
        samples = encoder.embed_together(source.images, cached=True)
    return Feed(target.origin, EmbeddingViews(runtime.device), samples, labels, embeddings)


def confident_images(model: Model, probe: ImageSet, embeddings: Tensor | None, chosen: Candidate, count: int) -> Memory:
    """A random `count` a class of the images on which a confident prediction and the vote agree."""
    labels = chosen.outputs.predicted
    sure = ((labels == chosen.votes) & (chosen.outputs.confidence >= _CONFIDENT)).nonzero()[:, 0]
    kept = sure[first_of_each_class(labels[sure], torch.full((len(model.classes),), count))]
    return Memory(
        images=FittedImages(probe, model.preprocessing)[kept],
        labels=labels[kept],
        check=torch.zeros(len(kept), dtype=torch.bool),
        stage=torch.full((len(kept),), len(model.history)),
        embeddings=None if embeddings is None else embeddings[kept],
    )


def without_check_images(source: LabelledImages, model: Model) -> LabelledImages:
    """The source that the model came from holds its check images too, and nothing may train on those."""
    checks = {image.numpy().tobytes() for image in model.memory.images[model.memory.check]}
    if not checks:
        return source
    fitted = (model.preprocessing.fit(source.images.read(index)) for index in range(len(source.images)))
    kept = [index for index, image in enumerate(fitted) if image.numpy().tobytes() not in checks]
    if not kept:
        raise DhdError(f"{source.images.origin}: has only the model's check images, which are never replayed.")
    return source.subset(kept)
