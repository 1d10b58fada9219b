"""Keeping an earlier target of which a model has no image, by moving no further than the present one needs.

Nothing replayed holds a backbone to such a domain. But on the line between two models' weights, the answers on the new
domain change late and those on the old one early.
"""

from collections.abc import Callable

from torch import Tensor, nn

from dhd.model.model import Model
from dhd.training.checkpoint import State

# The share of the trained weights' answers that may be given up, which is also the most accuracy that it can cost.
_GIVEN_UP, _HALVINGS = 0.02, 4


def may_forget_a_target(model: Model) -> bool:
    """Whether it has learnt one that its memory lacks."""
    remembered = set(model.source.memory.stage.tolist())
    return any(stage.get("step") and at not in remembered for at, stage in enumerate(model.history))


def retreat(network: nn.Module, start: State, answers: Callable[[], Tensor]) -> None:
    """Take `network` back towards its `start`, as far as its `answers` on the target stay."""
    trained, wanted = {name: one.clone() for name, one in network.state_dict().items()}, answers()

    def go(part: float) -> None:
        between = {name: start[name].lerp(one, part) for name, one in trained.items() if one.is_floating_point()}
        network.load_state_dict(trained | between)

    short, enough = 0.0, 1.0
    for _ in range(_HALVINGS):
        go(middle := (short + enough) / 2)
        short, enough = (short, middle) if (answers() != wanted).float().mean() <= _GIVEN_UP else (middle, enough)
    go(enough)
