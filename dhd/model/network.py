"""The task network: features `g`, which are an encoder and a neck, and a classifier `f`."""

from torch import Tensor, nn
from torch.nn import functional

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
        return self.classifier(self.features(inputs))

    def on_embeddings(self) -> "Network":
        """The same neck and classifier, not copies, without the encoder."""
        return Network(nn.Identity(), self.neck, self.classifier)

    def forget(self) -> None:
        """Draw new weights for all but a pretrained backbone."""
        learnt = [self.neck, self.classifier] if getattr(self.encoder, "pretrained", True) else [self]
        for layer in nn.ModuleList(learnt).modules():
            getattr(layer, "reset_parameters", lambda: None)()


class UnitScale(nn.Module):
    """Each row at a root mean square of 1, since an embedding's length often says only its domain."""

    def forward(self, rows: Tensor) -> Tensor:
        return rows * (rows.square().mean(1, keepdim=True) + 1e-12).rsqrt()


class RowNorm(nn.BatchNorm1d):
    """Batch norm that uses its running statistics on a single row, which has none of its own."""

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and len(rows) < 2:
            return functional.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(rows)


def fresh_network(encoder: nn.Module, width: int, classes: int) -> Network:
    """An untrained bottleneck and classifier behind an encoder whose embeddings are `width` wide."""
    neck = nn.Sequential(UnitScale(), nn.Linear(width, FEATURES, bias=False), RowNorm(FEATURES), nn.ReLU())
    return Network(encoder, neck, two_layer_head(FEATURES, classes)).eval()
