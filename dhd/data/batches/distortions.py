"""Random warps and colours for a batch of images, and the compiled pass that applies them.

Composing them anew would cost a tenth of a small net's step. So each is composed once, into a bank of
thousands that is the same in every run, and a batch picks from the banks with torch's generator.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

try:
    # After torch, so that it shares torch's OpenMP runtime.
    from dhd.data import _distort  # type: ignore[attr-defined]
except ImportError as error:
    raise ImportError(
        "dhd's compiled extension is missing. Build it with `pip install -e .` in the source tree."
    ) from error

_BANK = 4096
# At full strength: rotation in radians, log scale, log aspect, shear, and two shifts in half sides.
_WARP_RANGES = np.array([0.3, 0.35, 0.15, 0.25, 0.2, 0.2])[:, None]
_GRID = 14
_WHITE = 255


class Colours(NamedTuple):
    """See csrc/cpu/distort.h."""

    lights: np.ndarray
    folds: np.ndarray
    boxes: np.ndarray


class Severity(NamedTuple):
    """The most contrast that a channel and a patch of light lose, and the largest erased square's side."""

    fade: float
    patch: float
    erased: float


def distort(images: Tensor, warps: np.ndarray, colours: Colours | None = None) -> Tensor:
    """uint8 [N, H, W, 3] on the CPU to float [N, 3, H, W], channels last, from 0 to 255."""
    out = torch.empty(images.shape)
    _distort.distort(images.numpy(), warps, colours, out.numpy(), torch.get_num_threads())
    return out.permute(0, 3, 1, 2)


def random_warps(images: Tensor, kinds: tuple[str, ...], strength: float) -> np.ndarray:
    """Affine maps and flips, as far as `kinds` allows."""
    count, height, width, _ = images.shape
    return _warp_bank(kinds, strength, height / width)[torch.randint(_BANK, (count,)).numpy()]


def random_colours(count: int, kinds: tuple[str, ...], severity: Severity) -> Colours:
    """Light, inversion and an erased square, as far as `kinds` allows."""
    picks = torch.randint(_BANK, (3, count)).numpy()
    return Colours(*(bank[pick] for bank, pick in zip(_colour_bank(kinds, severity), picks, strict=True)))


@lru_cache(8)
def _warp_bank(kinds: tuple[str, ...], strength: float, ratio: float) -> np.ndarray:
    drawn = np.random.default_rng(0).uniform(-1, 1, (7, _BANK))
    angle, scale, aspect, shear, right, down = drawn[:6] * _WARP_RANGES * strength * ("affine" in kinds)
    cos, sin, wide, tall = np.cos(angle), np.sin(angle), np.exp(scale + aspect), np.exp(scale - aspect)
    if "flip" in kinds:
        wide = np.copysign(wide, drawn[6])
    # Coordinates are relative to each side, so a rotation has to allow for the ratio of height to width.
    top = [cos * wide, (shear * cos - sin) * tall * ratio, right]
    bottom = [sin * wide / ratio, (shear * sin + cos) * tall, down]
    return np.ascontiguousarray(np.transpose([top, bottom], (2, 0, 1)), np.float32)


@lru_cache(2)
def _colour_bank(kinds: tuple[str, ...], severity: Severity) -> Colours:
    random = np.random.default_rng(1)
    solarised = (random.random((_BANK, 1)) < 0.3) & ("invert" in kinds) & ("colour" in kinds)
    folds = _WHITE * (1 - solarised * random.uniform(0, 0.5, (_BANK, 3)))
    down, right, half, *colour = random.random((6, _BANK))
    half = half * severity.erased / 2 * ("erase" in kinds)
    boxes = np.transpose([down - half, down + half, right - half, right + half, *(_WHITE * np.array(colour))])
    return Colours(
        *(np.ascontiguousarray(part, np.float32) for part in (_lights(random, kinds, severity), folds, boxes))
    )


def _lights(random: np.random.Generator, kinds: tuple[str, ...], severity: Severity) -> np.ndarray:
    chance, strength = random.random((2, 3, _BANK, 1, 1, 1), np.float32)
    fade, level, flipped = random.random((3, _BANK, 3, 1, 1), np.float32)
    # A fifth of the images keep their colours.
    recoloured = (chance[0] < 0.8) & ("colour" in kinds)
    gain = 1 - severity.fade * fade * recoloured
    offset = (1 - gain) * level
    # Patches of shadow and glare with sharp edges, and then clutter at two finer scales.
    strength = strength * recoloured
    patches = strength[0] * np.tanh(4 * _field(random, 4))
    lost = severity.patch * gain * np.abs(patches)
    clutter = gain * (0.25 * strength[1] * _field(random, 7) + 0.2 * strength[2] * _field(random, _GRID))
    gain, offset = gain - lost, offset + lost * (patches > 0) + clutter
    inverted = ((chance[1] < 0.5) ^ (recoloured & (flipped < 0.25))) & ("invert" in kinds)
    return np.transpose([np.where(inverted, -gain, gain), _WHITE * (offset + inverted * gain)], (1, 3, 4, 0, 2))


def _field(random: np.random.Generator, nodes: int) -> np.ndarray:
    """Smooth noise [bank, 3, grid, grid] of about ±1, in part common to the channels."""
    noise = 2 * random.random((_BANK, 4, nodes, nodes), np.float32) - 1
    distances = np.linspace(0, nodes - 1, _GRID)[:, None] - np.arange(nodes)
    stretch = np.maximum(0, 1 - np.abs(distances), dtype=np.float32)
    return stretch @ (0.5 * noise[:, :3] + 0.7 * noise[:, 3:]) @ stretch.T
