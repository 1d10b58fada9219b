"""Where, and in what precision, a run computes, and where it keeps its progress."""

import copy
import os
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from dhd import processes
from dhd.devices import resolve_device
from dhd.precision import AUTO, BF16, FP32, check_precision
from dhd.training.checkpoint import Checkpoint, State


class Journal:
    """The states of a run's calls to `fit`, in order.

    A resumed run does its cheap work again from the same seed, and each call then finds its own state.
    """

    def __init__(self, checkpoint: Checkpoint | None = None) -> None:
        self._checkpoint = checkpoint
        self._saved: list[State] = checkpoint.saved["fits"] if checkpoint and checkpoint.saved else []
        self._finished: list[State] = []

    def recall(self) -> State | None:
        """How far the present call had come."""
        return self._saved[len(self._finished)] if len(self._finished) < len(self._saved) else None

    def note(self, state: Callable[[], State]) -> None:
        """Write the present call's state if that is due."""
        if self._checkpoint and self._checkpoint.due:
            self._checkpoint.write({"fits": [*self._finished, state()]})

    def finish(self, state: Callable[[], State]) -> None:
        """Keep the present call's last state, and move on to the next call."""
        if self._checkpoint:
            self._finished.append(copy.deepcopy(state()))
            if self._checkpoint.affordable and len(self._finished) >= len(self._saved):
                self._checkpoint.write({"fits": self._finished})


@dataclass(frozen=True)
class Runtime:
    """`precision` is a frozen pass's. With "bf16", training steps run under autocast too. Weights stay float32."""

    device: torch.device
    precision: str = AUTO
    journal: Journal = field(default_factory=Journal)

    @classmethod
    def choose(cls, device: str = "auto", precision: str = AUTO) -> "Runtime":
        """Check a user's choices, and join the other processes if a launcher started several."""
        check_precision(precision)
        if (launched := os.environ.get("ACCELERATE_MIXED_PRECISION", "no")) not in ("no", precision):
            warnings.warn(f"accelerate's mixed precision {launched} is ignored. Use --precision.", stacklevel=1)
        return cls(processes.join(resolve_device(device)), precision)

    @property
    def step_precision(self) -> str:
        """That of the training steps, which a checkpoint has to share."""
        return BF16 if self.precision == BF16 else FP32

    @property
    def keywords(self) -> dict[str, Any]:
        """What makes another verb, such as `predict`, compute in the same way."""
        return {"device": str(self.device), "precision": self.precision}

    def keeping(self, checkpoint: Checkpoint | None) -> "Runtime":
        """The same, with its progress in `checkpoint`."""
        return replace(self, journal=Journal(checkpoint))

    def autocast(self) -> AbstractContextManager[object]:
        """The context of a forward pass."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == BF16)
