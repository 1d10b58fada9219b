"""Drawing random warps and colours for a batch of images, and applying them in one compiled pass.

The draws come from torch's generator. They are shaped in numpy, whose small operations cost less.
"""

from collections.abc import Container
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dhd.data import _distort  # type: ignore[attr-defined]  # After torch, to share its OpenMP runtime.

# At full strength: rotation in radians, log scale, log aspect, shear, and two shifts in half sides.
_WARP_RANGES = np.array([0.3, 0.35, 0.15, 0.25, 0.2, 0.2], np.float32)[:, None]
_GRID = 14
_WHITE = 255


class Colours(NamedTuple):
    """See csrc/cpu/distort.h."""

    lights: np.ndarray
    folds: np.ndarray
    boxes: np.ndarray


def distort(images: Tensor, warps: np.ndarray, colours: Colours | None = None) -> Tensor:
    """uint8 [N, H, W, 3] on the CPU to float [N, 3, H, W], channels last, from 0 to 255."""
    out = torch.empty(images.shape)
    _distort.distort(images.numpy(), warps, colours, out.numpy(), torch.get_num_threads())
    return out.permute(0, 3, 1, 2)


def random_warps(images: Tensor, kinds: Container[str], strength: float) -> np.ndarray:
    """Affine maps and flips, as far as `kinds` allows."""
    count, height, width, _ = images.shape
    drawn = 2 * _uniform(7, count) - 1
    angle, scale, aspect, shear, right, down = drawn[:6] * _WARP_RANGES * strength * ("affine" in kinds)
    cos, sin, wide, tall = np.cos(angle), np.sin(angle), np.exp(scale + aspect), np.exp(scale - aspect)
    if "flip" in kinds:
        wide = np.copysign(wide, drawn[6])
    # Coordinates are relative to each side, so a rotation has to allow for the proportions.
    ratio = height / width
    top = [cos * wide, (shear * cos - sin) * tall * ratio, right]
    bottom = [sin * wide / ratio, (shear * sin + cos) * tall, down]
    return np.array([top, bottom]).transpose(2, 0, 1)


def random_colours(count: int, kinds: Container[str]) -> Colours:
    """Light, inversion and an erased square, as far as `kinds` allows."""
    chance, strength = _uniform(2, 3, count, 1, 1)
    fade, level, flipped, fold = _uniform(4, count, 3, 1)
    # A fifth of the images keep their colours.
    recoloured = (chance[0] < 0.8) & ("colour" in kinds)
    gain = 1 - 0.7 * fade * recoloured
    offset = (1 - gain) * level
    # Patches of shadow and glare with sharp edges, and then clutter at two finer scales.
    strength = strength * recoloured
    patches = strength[0] * np.tanh(4 * _field(count, 4))
    lost = 0.8 * gain * np.abs(patches)
    clutter = 0.25 * gain * strength[1] * _field(count, 7) + 0.2 * gain * strength[2] * _field(count, _GRID)
    gain, offset = gain - lost, offset + lost * (patches > 0) + clutter

    inverted = ((chance[1] < 0.5) ^ (recoloured & (flipped < 0.25))) & ("invert" in kinds)
    gain, offset = np.where(inverted, -gain, gain), offset + inverted * gain
    solarised = (chance[2] < 0.3) & ("invert" in kinds) & ("colour" in kinds)
    folds = _WHITE * (1 - solarised * fold / 2)[..., 0]

    lights = np.stack([gain, _WHITE * offset], 1).reshape(count, 2, 3, _GRID, _GRID).transpose(0, 3, 4, 1, 2)
    return Colours(lights, folds, _random_boxes(count, 0.22 * ("erase" in kinds)))


def _random_boxes(count: int, largest_half: float) -> np.ndarray:
    down, right, half, *colour = _uniform(6, count)
    half = half * largest_half
    return np.array([down - half, down + half, right - half, right + half, *(_WHITE * np.array(colour))]).T


def _field(count: int, nodes: int) -> np.ndarray:
    """Smooth noise [count, 3, grid × grid] of about ±1, in part common to the channels."""
    noise = torch.empty(count, 4, nodes * nodes).uniform_(-1, 1)
    field = 0.5 * noise[:, :3] + 0.7 * noise[:, 3:]
    with torch.autocast("cpu", enabled=False):
        return (field if nodes == _GRID else field @ _stretch(nodes)).numpy()


@cache
def _stretch(nodes: int) -> Tensor:
    """The matrix that interpolates a square of nodes to the grid."""
    basis = torch.eye(nodes * nodes).view(-1, 1, nodes, nodes)
    return functional.interpolate(basis, _GRID, mode="bilinear", align_corners=True).flatten(1)


def _uniform(*shape: int) -> np.ndarray:
    return torch.rand(shape).numpy()
