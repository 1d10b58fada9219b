"""The adaptation methods, and what a method of your own is made of."""

from dhd.data.batches.batch import Batch

# Importing a family registers its methods.
from dhd.methods import (  # noqa: F401
    adversarial,
    dine,
    discrepancy,
    double_head,
    double_head_finished,
    double_head_paper,
    hrn,
    relabelling,
    replay,
    self_training,
    shot,
    streaming,
)
from dhd.methods.base import Adaptation, Losses, Setup, Stage
from dhd.methods.registry import METHODS as METHODS
from dhd.methods.registry import method_named as method_named
from dhd.methods.registry import register
from dhd.methods.replay import Replay
from dhd.methods.settings import Schedule, setting
from dhd.scores.outputs import Outputs

__all__ = ["Adaptation", "Batch", "Losses", "Outputs", "Replay", "Schedule", "Setup", "Stage", "register", "setting"]
