"""One pass over a target. Its labels sort a stream that is to come by class, and score."""

import numpy as np
import torch

import dhd
from benchmarks.domains import shuffled
from benchmarks.papers.bench import Bench, Figures, Run
from benchmarks.papers.domains import DIGITS, domain
from dhd.data import ImageSet, LabelledImages
from dhd.model.embedder import Embedder

_DIGIT_IMAGES, _SOURCE_IMAGES = 2048, 2000


def online(bench: Bench, run: Run) -> Figures:
    """The accuracy of the model that went in, of each answer as it was given, and of the result on the same images."""
    model, images, recipe = bench.source_model(run), arriving(bench, run), run.recipe
    share = _SOURCE_IMAGES // max(1, len(recipe.sources))
    sources = [shuffled(domain(bench.data, name), run.seed, share) for name in recipe.sources]
    options = {"method": recipe.method, "settings": run.settings, "source": sources, "seed": run.seed}
    stream = dhd.Stream(model, **options, **bench.runtime(run).keywords)
    if model.encoder.pretrained:
        _look_up(stream, Embedder(model.encoder))
    stream.step(images.images, images.labels)
    assert stream.scores is not None
    scores = stream.scores.unadapted_accuracy, stream.scores.online_accuracy, stream.evaluate(images).accuracy
    return {
        name: round(100 * score, 2) for name, score in zip(("unadapted", "online", "one_pass"), scores, strict=True)
    }


def arriving(bench: Bench, run: Run) -> LabelledImages:
    """Every seed has the same images, in an order of its own."""
    most = _DIGIT_IMAGES if run.task[1] in DIGITS else None
    images = shuffled(shuffled(domain(bench.data, run.task[1]), 0, most), run.seed)
    if not run.recipe.by_class:
        return images
    classes = np.random.default_rng(run.seed).permutation(images.classes).tolist()
    return images.subset(np.argsort(images.indices(classes), kind="stable"))


def _look_up(stream: dhd.Stream, embedder: Embedder) -> None:
    """A stream keeps no embeddings, so here it gets the stored ones. Its drift then means nothing."""

    def once(images: ImageSet) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.zeros(len(images), 32, 32, 3, dtype=torch.uint8), embedder.embed(images)

    stream._session.embedder.once = once
