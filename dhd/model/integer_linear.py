"""Running a network's linear layers in integers on an x86 CPU. csrc/cpu/integer_linear.h says how."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

try:
    from dhd.model import _integer_linear  # type: ignore[attr-defined]
except ImportError:  # It is built for x86 alone.
    _integer_linear = None


def instruction_sets() -> list[str]:
    """Those of "AVX2" and "AVX512" in which this CPU can run them. The second needs VNNI."""
    return sorted({kind.split()[0] for kind in _integer_linear.kinds()}) if _integer_linear else []


def suitable_weights(module: nn.Module) -> list[Tensor]:
    """The weights of the linear layers whose shapes the kernels take."""
    weights = (layer.weight for layer in module.modules() if isinstance(layer, nn.Linear))
    return [weight for weight in weights if weight.dtype == torch.float32 and _integer_linear.suits(*weight.shape)]


class IntegerLinears(TorchFunctionMode):
    """A context, like autocast's, in which `module`'s linear layers over tokens run in integers, without gradients.

    It leaves the module as it is, and keeps a rounded copy of the weights. A layer that reads a LayerNorm's
    output takes bytes, and the result is then about as exact as in bf16. The layers that write into a transformer's
    residual stream would more than double that error's square, so they always take 16 bits.
    """

    def __init__(self, module: nn.Module, instruction_set: str) -> None:
        super().__init__()
        self._wide, narrow = f"{instruction_set} int16", f"{instruction_set} int8"
        self._narrow = narrow if narrow in _integer_linear.kinds() else self._wide
        self._layers: dict[Tensor, dict[str, Any]] = {weight: {} for weight in suitable_weights(module)}
        self._normalised: Tensor | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = (self._linear if function is functional.linear else function)(*args, **(kwargs or {}))
        if function is functional.layer_norm:
            self._normalised = result
        return result

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        # A layer that runs once an image takes no time, and its errors would not average out.
        if weight not in self._layers or input.ndim < 3 or input.dtype != torch.float32:
            return functional.linear(input, weight, bias)
        rounded, kind = self._layers[weight], self._narrow if input is self._normalised else self._wide
        if kind not in rounded:
            rounded[kind] = _integer_linear.Layer(weight.numpy(force=True), kind, torch.get_num_threads())
        out = input.new_empty(*input.shape[:-1], len(weight))
        shifts = input.new_zeros(len(weight)) if bias is None else bias
        arrays = (tensor.numpy(force=True) for tensor in (input.flatten(0, -2), shifts, out))
        rounded[kind].apply(*arrays, torch.get_num_threads())
        return out
