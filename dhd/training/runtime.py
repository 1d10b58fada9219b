"""Where, and in what precision, a run computes."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from dhd.devices import resolve_device
from dhd.errors import DhdError

PRECISIONS = ("fp32", "bf16")


@dataclass(frozen=True)
class Runtime:
    """With "bf16", training steps run under autocast. Weights and predictions stay float32."""

    device: torch.device
    precision: str = "fp32"

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "fp32") -> "Runtime":
        """Check a user's choices."""
        if precision not in PRECISIONS:
            raise DhdError(f"precision is {' or '.join(PRECISIONS)}, not {precision!r}.")
        return cls(resolve_device(device), precision)

    def autocast(self) -> AbstractContextManager[object]:
        """The context of a forward pass."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")
