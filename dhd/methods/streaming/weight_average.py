"""The mean of a stream's weights over time."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn


class WeightAverage(nn.Module):
    """Copies of `learners` in which the weights after image n count in proportion to n.

    After a long run of one class the last weights favour it, and the mean does not. Past `longest` images the
    mean moves at a steady pace, so that it follows an endless stream.
    """

    images: Tensor

    def __init__(self, learners: Sequence[nn.Module], longest: int) -> None:
        super().__init__()
        self.learners = nn.ModuleList(map(copy.deepcopy, learners)).requires_grad_(False)
        self.longest = longest
        self.register_buffer("images", torch.tensor(0))

    @torch.no_grad()
    def add(self, learners: Sequence[nn.Module], images: int) -> None:
        """Count in the `learners` as they are after a batch of `images`."""
        earlier = min(int(self.images), self.longest)
        self.images += images
        share = 1 - (earlier / (earlier + images)) ** 2
        present = nn.ModuleList(learners)
        for mean, weight in zip(self.learners.parameters(), present.parameters(), strict=True):
            if weight.requires_grad:
                mean.lerp_(weight, share)
        for kept, buffer in zip(self.learners.buffers(), present.buffers(), strict=True):
            kept.copy_(buffer)
