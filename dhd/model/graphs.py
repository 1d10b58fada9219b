"""The two modules that are exported. They use plain torch alone, so that no export holds a custom op."""

from torch import Tensor, nn

from dhd.diagnostics.drift import drift
from dhd.model.model import Model
from dhd_kernels import reference


class TaskGraph(nn.Module):
    """uint8 images [N, H, W, 3] to probabilities, features and drift."""

    quantiles: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.preprocessing = model.preprocessing
        self.network = model.network
        self.source_head = model.source_head
        self.register_buffer("quantiles", model.profile.margin_quantiles)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = self.network.features(self.preprocessing.resize(images))
        logits = self.network.classifier(features)
        margins = reference.margin(logits, self.source_head(features))
        return logits.softmax(1), features, drift(margins, self.quantiles)


class DiscriminatorGraph(nn.Module):
    """Features to the logits that `outputs` names."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.source_head = model.source_head
        self.target_head = model.target_head
        self.gamma = model.gamma
        self.outputs = ["source_logits"]
        if self.target_head is not None:
            self.outputs += ["target_logits", "ensemble_logits"]

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        source = self.source_head(features)
        if self.target_head is None:
            return (source,)
        target = self.target_head(features)
        return source, target, target + self.gamma * source
