"""A small convolutional net for small images, trained from nothing."""

import math

import torch
from torch import Tensor, nn

_FINAL_SIDE = 4
_MAX_CHANNELS = 128


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


class SmallNet(nn.Module):
    """Strided convolutions that halve the image until at most 4 × 4 is left.

    With `standardise`, each image loses its mean colour and its contrast first. That suits only
    data whose class does not depend on colour.
    """

    def __init__(self, shape: tuple[int, int], standardise: bool) -> None:
        super().__init__()
        self.standardise = standardise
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
        return self.layers(pixels)
