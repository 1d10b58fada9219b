"""What a method is: weights to train, and the losses of one batch. It never holds a loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from torch import Tensor, nn

from dhd.data.batches.batch import Batch
from dhd.methods.settings import Schedule
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics
from dhd.scores.outputs import Outputs

Losses = dict[str, Tensor]
"""The weighted terms of an update, by name. Their sum is minimised."""
Update = Callable[[Batch], Losses]
Teacher = Callable[[Outputs | None], Tensor]


@dataclass(frozen=True)
class Stage:
    """A part of a run, with a new optimiser and warm-up. Stages divide the steps in proportion to `share`.

    The method's `refresh` is called `refreshes` times in it, at even intervals from its first step.
    """

    name: str = "adapt"
    share: float = 1.0
    refreshes: int = 0


class Method(nn.Module):
    """The loop minimises the sum of `losses` over every weight that requires a gradient.

    All that a method learns has to be in its weights and buffers, so that a run can be resumed.
    The loop keeps `stage`, the present stage's name, and `steps_done` up to date.
    """

    def __init__(self, network: Network, schedule: Schedule) -> None:
        super().__init__()
        self.network = network
        self.schedule = schedule
        self.stage = ""
        self.steps_done = 0

    def losses(self, batch: Batch) -> Losses:
        """The weighted terms of one update, by name."""
        raise NotImplementedError

    def updates(self) -> Sequence[Update]:
        """What each batch is used for, in order. Each gets one forward pass, one backward pass and one step."""
        return [self.losses]

    def stages(self) -> Sequence[Stage]:
        """The parts of a run, in order."""
        return [Stage()]

    def begin(self) -> None:
        """Freeze, thaw or reset weights for `stage`. It is called after that stage's first `refresh`."""

    def refresh(self, outputs: Outputs) -> None:
        """Take note of the network's outputs on the whole target, which are on the network's device."""

    @property
    def converged(self) -> bool:
        """Whether further steps are to be skipped."""
        return False

    def forward(self, batch: Batch, update: int = 0) -> Losses:
        """The losses of one of the `updates`."""
        return self.updates()[update](batch)

    def backbone_weights(self) -> Iterator[nn.Parameter]:
        """The weights that learn at `backbone_rate`."""
        encoders = [self.network.encoder, *(part for part in self.modules() if isinstance(part, Encoder))]
        return (weight for encoder in encoders for weight in encoder.parameters())

    def progress(self) -> dict[str, Any]:
        """What `resume` needs."""
        return {"state": self.state_dict(), "steps_done": self.steps_done}

    def resume(self, progress: Mapping[str, Any]) -> None:
        """Go on from `progress`. The method's own buffers may have been None, or of another size, until now."""
        device = next(self.parameters()).device
        for name in self._buffers.keys() & progress["state"].keys():
            setattr(self, name, progress["state"][name].to(device, copy=True))
        self.load_state_dict(progress["state"])
        self.steps_done = progress["steps_done"]


def _own_probabilities(outputs: Outputs | None) -> Tensor:
    """The network's own, where no witness was heard."""
    assert outputs is not None
    return outputs.logits.softmax(1)


@dataclass(frozen=True)
class Setup:
    """What an adaptation starts from. `network` takes embeddings if the backbone is frozen.

    `features` is the width of `network.features`, and `classes` the number of logits. `images` is the size of the
    target, or 0 on a stream. `opinion` gives class probabilities for the first few thousand of those, or for a stream's
    batch, and takes any present outputs. A model that has seen no source has no `source_head`, and its `statistics`
    give no samples. With `new_classes`, the classifier has outputs that it has yet to learn.
    """

    network: Network
    source_head: nn.Module | None
    statistics: ClassStatistics
    features: int
    classes: int
    scalar_heads: nn.ModuleDict = field(default_factory=nn.ModuleDict)
    images: int = 0
    opinion: Teacher = _own_probabilities
    new_classes: bool = False

    @classmethod
    def of(cls, model: Model, frozen: bool, images: int = 0) -> "Setup":
        """The parts of `model` themselves, not copies."""
        network = model.network.on_embeddings() if frozen else model.network
        sizes = model.features, len(model.classes)
        known = model.source.source_head, model.source.statistics
        return cls(network, *known, *sizes, model.source.scalar_heads, images)


class Adaptation(Method):
    """A method that `adapt` or a stream runs. `dhd methods` shows the first line of its docstring.

    Attributes:
        Settings: A frozen dataclass of `setting` fields. Its instance is `self.settings`.
        verbs: Which of "adapt" and "stream" can run it.
        source: Whether batches hold labelled source samples: "needed", "optional" or "unused".
        needs_source_head: Whether the model must have one.
        scalar_head: The kind of scalar source head that the model must have, if any.
        selects: Whether the best checkpoint, or the original, is returned in place of the last step.
        replaces_network: Whether it starts from new weights, so that the source heads have to be fitted again.
        target_head: Kept in the adapted model if it is set, with `gamma`, the source head's weight beside it.
    """

    Settings: ClassVar[Any] = Schedule
    verbs: ClassVar[Sequence[str]] = ("adapt",)
    source: ClassVar[Literal["needed", "optional", "unused"]] = "needed"
    needs_source_head: ClassVar[bool] = False
    scalar_head: ClassVar[str | None] = None
    selects: ClassVar[bool] = False
    replaces_network: ClassVar[bool] = False

    def __init__(self, setup: Setup, settings: Any) -> None:
        super().__init__(setup.network, settings)
        self.settings = settings
        self.target_head: nn.Module | None = None
        self.gamma = 0.0
