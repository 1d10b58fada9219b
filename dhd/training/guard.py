"""Noticing that a stream's step has done harm, and taking it back."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dhd.model.memory import first_of_each_class
from dhd.model.network import Network

_MOST_WATCHED, _FEWEST_WATCHED = 64, 8
# A step does harm if the loss on that many source images is this much above the original's,
_MOST_LOSS = 0.05
# or if it leaves this share of the surer half of the original's answers on the batch changed, and more than one.
_MOST_CHANGED = 0.1
_SLOWER, _FASTER, _SLOWEST = 0.25, 1.2, 1e-3
# A backbone that was trained briefly cannot take the full rate, and the harm shows only a few steps later.
_FIRST_PACE, _FIRST_PACE_ON_EMBEDDINGS = 0.1, 0.5


class Guard(nn.Module):
    """Watches `learners` on some source `inputs` with their `labels`, of which there may be none.

    Every state that it lets stand is good, so going back takes only the weights from before the last step. `pace`
    is the part of the learning rate to use: it starts low, falls at each harm, and else rises.
    """

    pace: Tensor
    undone: Tensor

    def __init__(self, learners: list[Network], inputs: Tensor, labels: Tensor) -> None:
        super().__init__()
        self._learners, self._inputs, self._labels = learners, inputs, labels
        self._weights = [weight for learner in learners for weight in learner.parameters() if weight.requires_grad]
        self._before: list[Tensor] = []
        self._first_losses = self._source_losses(torch.arange(len(labels)))
        self.register_buffer("pace", torch.tensor(_FIRST_PACE_ON_EMBEDDINGS if inputs.ndim == 2 else _FIRST_PACE))
        self.register_buffer("undone", torch.tensor(0))

    def before_step(self) -> None:
        """Keep the present weights."""
        self._before = [weight.detach().clone() for weight in self._weights]

    @torch.no_grad()
    def after_step(self, target: Tensor, classes: Tensor, confidence: Tensor) -> None:
        """Take the step back if it did harm. The original gave the batch's `target` those `classes`."""
        sure = (confidence >= confidence.median()) & (confidence > 0)
        changed = int((self._logits(target).argmax(1).cpu() != classes)[sure].sum())
        if self._keeps_source(len(target)) and changed <= max(1, _MOST_CHANGED * int(sure.sum())):
            self.pace.mul_(_FASTER).clamp_(max=1)
        else:
            for weight, before in zip(self._weights, self._before, strict=True):
                weight.copy_(before)
            self.pace.mul_(_SLOWER).clamp_(min=_SLOWEST)
            self.undone += 1
        self._before = []

    def _keeps_source(self, images: int) -> bool:
        """A small batch pays for a small sample, whose mean is the less sure."""
        rows = torch.randperm(len(self._labels))[: max(_FEWEST_WATCHED, images)]
        rise = (self._source_losses(rows) - self._first_losses[rows]).sum()
        return bool(rise <= _MOST_LOSS * math.sqrt(_MOST_WATCHED * len(rows)))

    @torch.no_grad()
    def _source_losses(self, rows: Tensor) -> Tensor:
        if not len(rows):
            return torch.zeros(0)
        return cross_entropy(self._logits(self._inputs[rows]), self._labels[rows], reduction="none").cpu()

    def _logits(self, inputs: Tensor) -> Tensor:
        return torch.stack([learner(inputs) for learner in self._learners]).mean(0)


def watched(labels: Tensor) -> Tensor:
    """The indices of a few images with those `labels`, from each class in turn."""
    classes = labels.unique()
    each = torch.full((int(classes.max()) + 1 if len(classes) else 0,), math.ceil(_MOST_WATCHED / max(1, len(classes))))
    return first_of_each_class(labels, each).nonzero()[:_MOST_WATCHED, 0]
