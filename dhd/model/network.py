"""The task network: features `g`, which are an encoder and a neck, and a classifier `f`."""

from torch import Tensor, nn
from torch.nn import functional

from dhd.devices import exact_float32
from dhd.model.heads import two_layer_head

FEATURES = 256


class Network(nn.Module):
    """The encoder is an `Encoder`, or the identity when the inputs are a frozen backbone's embeddings."""

    def __init__(self, encoder: nn.Module, neck: nn.Module, classifier: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.neck = neck
        self.classifier = classifier

    def features(self, inputs: Tensor) -> Tensor:
        """What the classifier and the heads see."""
        return self.neck(self.encoder(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        with exact_float32(inputs.device):
            return self.classifier(self.features(inputs))

    def on_embeddings(self) -> "Network":
        """The same neck and classifier, not copies, without the encoder."""
        return Network(nn.Identity(), self.neck, self.classifier)

    @property
    def centre(self) -> Tensor | None:
        """The source's mean embedding, if the neck starts by taking it away."""
        return next((layer.mean for layer in self.neck.modules() if isinstance(layer, Standardise)), None)

    def forget(self) -> None:
        """Draw new weights for all but a pretrained backbone."""
        learnt = [self.neck, self.classifier] if getattr(self.encoder, "pretrained", True) else [self]
        for layer in nn.ModuleList(learnt).modules():
            getattr(layer, "reset_parameters", lambda: None)()


class UnitScale(nn.Module):
    """Each row at a root mean square of 1, since an embedding's length often says only its domain."""

    def forward(self, rows: Tensor) -> Tensor:
        return rows * (rows.square().mean(1, keepdim=True) + 1e-12).rsqrt()


class Standardise(nn.Module):
    """Each entry less the source's mean and times a `scale`, so that a faint signal counts as much as a strong one."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) * self.scale


class RowNorm(nn.BatchNorm1d):
    """Batch norm that uses its running statistics on a single row, which has none of its own."""

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and len(rows) < 2:
            return functional.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(rows)


def fresh_network(encoder: nn.Module, width: int, classes: int, first: Standardise | None = None) -> Network:
    """An untrained bottleneck and classifier behind an encoder whose embeddings are `width` wide."""
    neck = nn.Sequential(first or UnitScale(), nn.Linear(width, FEATURES, bias=False), RowNorm(FEATURES), nn.ReLU())
    return Network(encoder, neck, two_layer_head(FEATURES, classes)).eval()
