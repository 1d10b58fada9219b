"""What a method is: weights to train, and the losses of one batch. It never holds a loop."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from dhd.data.batch import Batch
from dhd.diagnostics.outputs import Outputs
from dhd.methods.settings import Schedule
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics

Losses = dict[str, Tensor]


class Method(nn.Module):
    """The loop minimises the sum of `losses` over every weight that requires a gradient."""

    def __init__(self, network: Network, schedule: Schedule) -> None:
        super().__init__()
        self.network = network
        self.schedule = schedule

    def losses(self, batch: Batch) -> Losses:
        """The weighted terms of one update, by name."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Losses:
        return self.losses(batch)

    @property
    def refreshes(self) -> int:
        """How many times `refresh` is called, at even intervals from the first step."""
        return 0

    def refresh(self, outputs: Outputs) -> None:
        """Take note of the network's outputs on the whole target."""


@dataclass(frozen=True)
class Setup:
    """What an adaptation starts from. `network` takes embeddings if the backbone is frozen."""

    network: Network
    source_head: nn.Module
    statistics: ClassStatistics
    features: int
    classes: int


class Adaptation(Method):
    """A method that `adapt` runs."""

    Settings: ClassVar[type[Schedule]]
    # Whether the best checkpoint, or the original, is returned in place of the last step.
    selects: ClassVar[bool] = False
    needs_memory: ClassVar[bool] = True

    def __init__(self, setup: Setup, settings: Any) -> None:
        super().__init__(setup.network, settings)
        self.target_head: nn.Module | None = None
        self.gamma = 0.0
