"""`adapt` and `evaluate` on a frozen backbone, without the verdict and the drift, which are half of such a run's time.

The weights are those of `dhd.adapt` without a witness, and a test holds them to that.
"""

import torch
from torch import Tensor

import dhd
from dhd.data import ImageSet, LabelledImages
from dhd.data.batches.samples import content_order
from dhd.methods.settings import Schedule
from dhd.model.embedder import Embedder, Prepared
from dhd.model.witnesses import own_witness
from dhd.opinion.infer import infer
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd.training.session import Request, Session


class FrozenRuns:
    """For models that share one backbone, whose embeddings stay in memory."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[bytes, Tensor] = {}

    def embedded(self, model: dhd.Model, images: ImageSet) -> Tensor:
        """The embeddings of `images`, in order."""
        digests = [images.digest(index) for index in range(len(images))]
        if not self._known.keys() >= set(digests):
            self._known |= zip(digests, Embedder(model.encoder).embed(images), strict=True)
        return torch.stack([self._known[digest] for digest in digests])

    def adapt(
        self, model: dhd.Model, target: ImageSet, method: str, schedule: Schedule, seed: int,
        source: LabelledImages | None,
    ) -> dhd.Model:  # fmt: skip
        """A model with the last step's network. Its source heads and its drift are not brought in line."""
        session = Session(model, Request(method, {}, [source] if source else [], seed), self._runtime)
        session.settings, target = schedule, target.subset(content_order(target))
        with session.seeded():
            session.start()
            prepared = Prepared(session.embedder, target, self.embedded(model, target))
            learner = session.learner(lambda seen: infer([own_witness(model.encoder, seen)]).probabilities, len(target))
            (feed,) = session.feeds(prepared)
            fit(learner, feed, self._runtime, "Adapting", observe=lambda: session.model.observe(prepared))
        return session.model

    def accuracy(self, model: dhd.Model, data: LabelledImages) -> float:
        """From 0 to 1."""
        predicted = model.observe([self.embedded(model, data.images)]).predicted
        return float((predicted.numpy() == data.indices(model.classes)).mean())
