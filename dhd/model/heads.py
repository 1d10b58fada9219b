"""The two-layer networks that serve as classifier, source head and target head."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.func import functional_call

_HIDDEN = 256


def two_layer_head(features: int, classes: int) -> nn.Module:
    """One logit a class."""
    return nn.Sequential(nn.Linear(features, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, classes))


def frozen(head: nn.Module) -> Callable[[Tensor], Tensor]:
    """`head` as a function whose gradient reaches its input and not its weights."""
    weights = {name: weight.detach() for name, weight in head.named_parameters()}
    return lambda features: functional_call(head, weights, (features,))
