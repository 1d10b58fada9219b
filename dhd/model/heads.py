"""The two-layer networks that serve as classifier, source heads and target head."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call

SCALAR_KINDS = ("dann", "cdan")

_HIDDEN = 256
_WIDEST_PRODUCT, _RANDOM_WIDTH = 4096, 1024


def two_layer_head(features: int, classes: int) -> nn.Module:
    """One logit a class."""
    return nn.Sequential(nn.Linear(features, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, classes))


class ScalarHead(nn.Module):
    """One logit a row [N, 1], high for the source.

    The "dann" kind reads the features, and the "cdan" kind their outer product with the prediction. A product
    wider than 4,096 gives way to the randomised map of Long et al. (NeurIPS 2018).
    """

    feature_map: Tensor | None
    class_map: Tensor | None

    def __init__(self, kind: str, features: int, classes: int) -> None:
        super().__init__()
        self.kind = kind
        width = features * classes if kind == "cdan" else features
        randomised = kind == "cdan" and width > _WIDEST_PRODUCT
        self.register_buffer("feature_map", torch.randn(features, _RANDOM_WIDTH) if randomised else None)
        self.register_buffer("class_map", torch.randn(classes, _RANDOM_WIDTH) if randomised else None)
        self.layers = two_layer_head(_RANDOM_WIDTH if randomised else width, 1)

    def condition(self, features: Tensor, logits: Tensor) -> Tensor:
        """The input `z` of `layers`. No gradient reaches the classifier's `logits`."""
        if self.kind == "dann":
            return features
        prediction = logits.detach().softmax(1)
        if self.feature_map is None or self.class_map is None:
            return (features[:, :, None] * prediction[:, None]).flatten(1)
        return (features @ self.feature_map) * (prediction @ self.class_map) / _RANDOM_WIDTH**0.5

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        return self.layers(self.condition(features, logits))


def frozen(head: nn.Module) -> Callable[..., Tensor]:
    """`head` as a function whose gradient reaches its inputs and not its weights."""
    weights = {name: weight.detach() for name, weight in head.named_parameters()}
    return lambda *inputs: functional_call(head, weights, inputs)
