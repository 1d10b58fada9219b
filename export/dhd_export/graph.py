"""What every format needs to know about a module to write it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from dhd_export.errors import ExportError

_TORCH_NAMESPACES = ("aten", "prim", "prims", "higher_order")


@dataclass(frozen=True)
class Graph:
    """A module of one input, with an example to trace it on and other inputs to check it on.

    After its `outputs` it returns those that `inner` names. An ONNX file keeps their names, and does not give them out.
    """

    module: nn.Module
    input: str
    free_axes: Mapping[int, str]
    outputs: Sequence[str]
    example: Tensor
    probes: Sequence[Tensor]
    metadata: Mapping[str, str]
    inner: Sequence[str] = ()


class _Wrapper(nn.Module):
    def __init__(self, module: nn.Module, count: int) -> None:
        super().__init__()
        self.module, self.count = module, count
        self.training = False


class OfImages(_Wrapper):
    """Fixes the argument's name and returns a plain tuple, which loads with none of the caller's types."""

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """The task's first `count` outputs."""
        return tuple(self.module(images))[: self.count]


class OfFeatures(_Wrapper):
    """The same as `OfImages`, for the discriminators."""

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """The discriminators' outputs."""
        return tuple(self.module(features))[: self.count]


def refuse_custom_ops(operators: Iterable[str]) -> None:
    """Raise if any `namespace::name` is not torch's own, since the file would need its library."""
    custom = sorted({name for name in operators if name.partition("::")[0] not in _TORCH_NAMESPACES})
    if custom:
        raise ExportError(f"it calls the custom op {', '.join(custom)}")
