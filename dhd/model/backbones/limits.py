"""Refusing an architecture that a file's weights could never fill, before it uses up memory or time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MAX_SETTING = 2**20

# A model for images and text is built whole, and only its image tower is kept, hence the room to spare.
_FACTOR, _SPARE_NUMBERS, _SPARE_TENSORS = 8, 2**25, 1000
_MADE_FROM_A_SHAPE = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)


def check_settings(settings: object) -> None:
    """Raise `ValueError` for a huge whole number anywhere in a JSON value, since libraries loop over those."""
    if isinstance(settings, dict | list):
        for part in settings.values() if isinstance(settings, dict) else settings:
            check_settings(part)
    elif isinstance(settings, int) and abs(settings) > MAX_SETTING:
        raise ValueError(f"its architecture has a size of {settings:,}, and the limit is {MAX_SETTING:,}")


class InProportionTo(TorchFunctionMode):
    """Within it, making many times more or larger tensors than `stored` raises `ValueError`, before allocating."""

    def __init__(self, stored: Collection[Tensor]) -> None:
        super().__init__()
        self._numbers = _FACTOR * sum(tensor.numel() for tensor in stored) + _SPARE_NUMBERS
        self._tensors = _FACTOR * len(stored) + _SPARE_TENSORS

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _MADE_FROM_A_SHAPE:
            shape = {"size": kwargs["size"]} if "size" in kwargs else {}
            self._spend(torch.empty(*args, **shape, device="meta").numel())
        elif func is Tensor.clone:
            self._spend(args[0].numel())
        return func(*args, **kwargs)

    def _spend(self, numbers: int) -> None:
        self._numbers -= numbers
        self._tensors -= 1
        if min(self._numbers, self._tensors) < 0:
            raise ValueError("its architecture is far larger than its weights")
