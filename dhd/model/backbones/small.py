"""A small convolutional net for small images, trained from nothing."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

_FINAL_SIDE = 4
_MAX_CHANNELS = 128


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


def _folded_block(pixels: Tensor, conv: Any, norm: Any) -> Tensor:
    """A `_block` in eval mode, whose batch norm scales the few weights in place of the many outputs."""
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    shift = norm.bias - norm.running_mean * scale
    return conv2d(pixels, conv.weight * scale.view(-1, 1, 1, 1), shift, conv.stride, conv.padding).relu_()


class SmallNet(nn.Module):
    """Strided convolutions that halve the image until at most 4 × 4 is left.

    With `standardise`, each image loses its mean colour and its contrast first. That suits only
    data whose class does not depend on colour.
    """

    def __init__(self, shape: tuple[int, int], standardise: bool) -> None:
        super().__init__()
        self.standardise = standardise
        self.folded = False
        channels = 32
        layers = _block(3, channels, kernel=5, stride=2)
        for _ in range(max(2, math.ceil(math.log2(max(shape) / _FINAL_SIDE))) - 1):
            wider = min(2 * channels, _MAX_CHANNELS)
            layers += _block(channels, channels) + _block(channels, wider, stride=2)
            channels = wider
        self.layers = nn.Sequential(*layers, nn.Flatten())

    def forward(self, pixels: Tensor) -> Tensor:
        if self.standardise:
            pixels = pixels - pixels.mean((2, 3), keepdim=True)
            pixels = pixels * torch.rsqrt(pixels.square().mean((1, 2, 3), keepdim=True) + 1e-3)
        if self.training or not self.folded:
            return self.layers(pixels)
        layers = list(self.layers)
        for conv, norm in zip(layers[:-1:3], layers[1::3], strict=True):
            pixels = _folded_block(pixels, conv, norm)
        return pixels.flatten(1)


@contextmanager
def folded_norms(encoder: nn.Module) -> Iterator[None]:
    """Within this block, an `encoder` that is a small net in eval mode learns about a tenth faster.

    Only the rounding differs. That is why predictions and exports, which have to keep their answers, do without.
    """
    nets = [part for part in encoder.children() if isinstance(part, SmallNet)]
    for net in nets:
        net.folded = True
    try:
        yield
    finally:
        for net in nets:
            net.folded = False
