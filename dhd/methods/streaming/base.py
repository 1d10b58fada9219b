"""What a stream asks of a method, beyond its losses."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from typing import Any, ClassVar

from torch import nn

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Setup
from dhd.methods.settings import Schedule, setting
from dhd.model.tuning import Tuning


@dataclass(frozen=True)
class Pace:
    """On a stream each batch is used `repeats` times. The learning rate rises over the first `warm_up` images, and
    then stays, with no `anneal`. `momentum` gives the usual Adam, whose state can hold a recent image's features."""

    # A stream has no known end, so these two are no settings here.
    steps: ClassVar[int] = 0
    anneal: ClassVar[bool] = False
    repeats: int = setting(1, within=(1, 1000))
    warm_up: int = setting(256)
    momentum: bool = setting(False)

    def stream_rate(self, seen: int, share: float) -> float:
        """The part of the learning rate for a batch of `share` times the usual size that ends at image `seen`."""
        # Adam's steps are as long on a few images as on many, and there are more of them (Malladi et al., 2022).
        return math.sqrt(share) * min(1, seen / max(1, self.warm_up))


@dataclass(frozen=True)
class StreamSettings(Pace, Schedule):
    """`target_batch` is the most images that one step takes. A smaller batch replays fewer source images."""

    target_batch: int = setting(64, within=(1, 65536))


def stream_kind(recipe: type[Adaptation]) -> Any:
    """The class of `recipe`'s settings on a stream. An offline method's gain those of `Pace`."""
    kind: Any = recipe.Settings
    if issubclass(kind, Pace):
        return kind
    return make_dataclass(kind.__name__, [], bases=(Pace, kind), namespace={"__doc__": kind.__doc__}, frozen=True)


def stream_settings(recipe: type[Adaptation], tuning: Tuning, changes: Mapping[str, object]) -> Any:
    """`recipe`'s settings with a user's changes."""
    return stream_kind(recipe).defaults(tuning).for_a_stream(tuning).updated(changes)


class StreamMethod(Adaptation):
    """A method made for streams. Offline methods behave as the defaults here say.

    Attributes:
        predicts_first: Whether a batch is predicted before it is learnt from, in training mode, rather than after.
        runs_backbone: Whether it trains inside a pretrained backbone that would otherwise stay frozen.
        keeps_images: Whether any target sample outlives its step.
        peers: The learners beside `network`. A batch holds source samples for each learner, one lot after another.
    """

    Settings: ClassVar[Any] = StreamSettings
    verbs = ("stream",)
    predicts_first: ClassVar[bool] = False
    runs_backbone: ClassVar[bool] = False
    keeps_images: ClassVar[bool] = False

    def __init__(self, setup: Setup, settings: Any) -> None:
        super().__init__(setup, settings)
        self.peers = nn.ModuleList()

    def meet(self, batch: Batch) -> None:
        """Look at a new batch before its updates, in eval mode and without gradients."""

    def leave(self, batch: Batch) -> None:
        """The same after its updates. Whatever `meet` noted of single images has to go."""

    def settle(self, learners: Sequence[nn.Module]) -> None:
        """Give copies of the learners the weights that the result is to have, if those are not the present ones."""
