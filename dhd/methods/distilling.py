"""A student learns its teacher's probabilities (Hinton et al., 2014) and embeddings (Romero et al., ICLR 2015)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from dhd.data.batches.augment import EmbeddingViews
from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Method
from dhd.methods.settings import Schedule
from dhd.model.network import Network

_TUNED_PART, _MATCHING = 0.25, 4.0


class Distilling(Method):
    """A network that starts from nothing learns the teacher's `probabilities` for each image, from its harsh view."""

    probabilities: Tensor

    def __init__(self, network: Network, schedule: Schedule, probabilities: Tensor) -> None:
        super().__init__(network, schedule)
        self.register_buffer("probabilities", probabilities, persistent=False)

    def losses(self, batch: Batch) -> Losses:
        logits = self.network(batch.views.harsh(batch.target))
        return {"teacher": cross_entropy(logits, self.probabilities[batch.indices])}


class TunedDistilling(Distilling):
    """The last quarter of a pretrained backbone learns too, behind layers that already copy the teacher.

    A few hundred labels alone would be learnt by heart. So where the teacher's `embeddings` are known, the student's
    have to give them, once standardised, through a linear map that starts as the `projection`.
    """

    embeddings: Tensor | None

    def __init__(
        self, network: Network, schedule: Schedule, probabilities: Tensor, embeddings: Tensor | None,
        projection: Tensor | None,
    ) -> None:  # fmt: skip
        super().__init__(network, schedule, probabilities)
        self.register_buffer("embeddings", embeddings, persistent=False)
        self.projection = None if projection is None else nn.Parameter(projection)
        weights = list(network.encoder.parameters())
        for weight in weights[: round((1 - _TUNED_PART) * len(weights))]:
            weight.requires_grad_(False)

    def train(self, mode: bool = True) -> "TunedDistilling":
        """Stay in eval mode: the batches are too small for batch norm."""
        return super().train(False)

    def losses(self, batch: Batch) -> Losses:
        (weak, strong), network = batch.target.tensor_split(2), self.network
        embeddings = network.encoder(torch.cat([batch.views.weak(weak), batch.views.strong(strong)]))
        embeddings = EmbeddingViews(embeddings.device, network.centre).strong(embeddings)
        losses = {"teacher": cross_entropy(network.on_embeddings()(embeddings), self.probabilities[batch.indices])}
        if self.embeddings is not None and self.projection is not None:
            guessed = network.neck.get_submodule("0")(embeddings) @ self.projection
            losses["embeddings"] = _MATCHING * (1 - cosine_similarity(guessed, self.embeddings[batch.indices]).mean())
        return losses
