"""The two modules that are exported. They use plain torch alone, so that no export holds a custom op."""

from torch import Tensor, nn

from dhd.drift.domains import KnownDomains, Signs
from dhd.drift.looks import Clues
from dhd.drift.pixel_statistics import pixel_statistics
from dhd.model.calibration import Decision
from dhd.model.encoder import Encoder
from dhd.model.heads import ScalarHead
from dhd.model.model import Model


class TaskGraph(nn.Module):
    """uint8 images [N, H, W, 3] to probabilities, features, drift, and for a calibrated model review.

    Last come the alarm's `Clues`, which `inner` names. No export gives those out unasked.
    Unless it `resizes`, the images have the network's size already.
    """

    def __init__(self, model: Model, resizes: bool = True) -> None:
        super().__init__()
        self.preprocessing, self.resizes = model.preprocessing, resizes
        self.network = model.network
        self.peers = model.peers
        self.telling = model.encoder.telling
        self.decision = Decision(model.calibration, model.classes) if model.calibration else None
        self.inner = Clues._fields if model.source.profile.domains else ()
        self.domains = nn.Module()
        for name, tensor in model.source.profile.tensors().items():
            self.domains.register_buffer(name, tensor)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        pixels = self.preprocessing.resize(images) if self.resizes else images.permute(0, 3, 1, 2).float()
        embeddings = self.network.encoder(pixels)
        features = self.network.neck(embeddings)
        logits = self.network.classifier(features)
        signs = Signs(pixel_statistics(pixels), self.telling(embeddings, features), logits.argmax(1))
        drift, signals = KnownDomains(**dict(self.domains.named_buffers())).drift_and_signals(signs)
        for peer in self.peers:
            logits = logits + peer(pixels if isinstance(peer.encoder, Encoder) else embeddings)
        logits = logits / (1 + len(self.peers))
        probabilities, *review = [logits.softmax(1)] if self.decision is None else self.decision(logits)
        return probabilities, features, drift, *review, *([signs.pixels, signals] if self.inner else [])


class DiscriminatorGraph(nn.Module):
    """Features to the logits that `outputs` names. A scalar head's are [N, 1], and high for the source."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.classifier = model.network.classifier
        assert model.source.source_head is not None
        self.source_head = model.source.source_head
        self.target_head = model.target_head
        self.scalar_heads = model.source.scalar_heads
        self.gamma = model.gamma
        self.outputs = ["source_logits"]
        if self.target_head is not None:
            self.outputs += ["target_logits", "ensemble_logits"]
        self.outputs += [f"{kind}_source_logits" for kind in self.scalar_heads]

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        source, logits = self.source_head(features), self.classifier(features)
        scalars = {kind: head(features, logits) for kind, head in self.scalar_heads.items()}
        if self.target_head is None:
            return source, *scalars.values()
        if isinstance(self.target_head, ScalarHead):
            target, partner = self.target_head(features, logits), scalars[self.target_head.kind]
        else:
            target, partner = self.target_head(features), source
        return source, target, target + self.gamma * partner, *scalars.values()
