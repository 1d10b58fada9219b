"""`adapt` and `evaluate` on a frozen backbone, without the verdict and the drift, which are half of such a run's time.

The weights are those of `dhd.adapt`, and a test holds them to that.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor

import dhd
from dhd.data import ImageSet, LabelledImages
from dhd.data.samples import content_order, in_content_order
from dhd.devices import seeded
from dhd.methods import method_named
from dhd.methods.base import Setup
from dhd.methods.settings import Schedule
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd.workflows.replay import adaptation_feed


class FrozenRuns:
    """For models that share one backbone, whose embeddings stay in memory."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[bytes, Tensor] = {}

    def embedded(self, model: dhd.Model, images: ImageSet) -> Tensor:
        """The embeddings of `images`, in order."""
        digests = [images.digest(index) for index in range(len(images))]
        if not self._known.keys() >= set(digests):
            self._known |= zip(digests, model.encoder.embed(images, cached=True), strict=True)
        return torch.stack([self._known[digest] for digest in digests])

    def adapt(
        self, model: dhd.Model, target: ImageSet, method: str, schedule: Schedule, seed: int,
        source: LabelledImages | None,
    ) -> dhd.Model:  # fmt: skip
        """A model with the last step's network. Its source heads and its drift are not brought in line."""
        model = copy.deepcopy(model, {id(model.encoder): model.encoder})
        model.modules.requires_grad_()
        recipe, target = method_named(method), target.subset(content_order(target))
        embeddings = self.embedded(model, target)
        with seeded(seed, self._runtime.device):
            feed = adaptation_feed(model, target, embeddings, source and in_content_order(source), self._runtime)
            if recipe.source == "unused":
                feed = replace(feed, labels=feed.labels[:0])
            learner = recipe(Setup.of(model, True, len(target)), schedule)
            fit(learner, feed, self._runtime, "Adapting", observe=lambda: model.observe([embeddings]))
        return model

    def accuracy(self, model: dhd.Model, data: LabelledImages) -> float:
        """From 0 to 1."""
        predicted = model.observe([self.embedded(model, data.images)]).predicted
        return float((predicted.numpy() == data.indices(model.classes)).mean())
