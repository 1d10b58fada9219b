"""What fetching a pretrained backbone gives, and the check that it computes what its own library does."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Normalise, Preprocessing
from dhd.devices import private_draws

Config = dict[str, Any]

_TOLERANCE = 1e-3


class Fetched(NamedTuple):
    """`config` rebuilds `module`. `reference` is the library's own way from an image of the right size to features."""

    module: nn.Module
    config: Config
    preprocessing: Preprocessing
    reference: Callable[[Image.Image], Tensor]


def trial_image(height: int, width: int) -> Image.Image:
    """Noise on a slope, with another range in each channel so that their order shows."""
    noise = np.random.default_rng(0).random((height, width, 3))
    slope = np.linspace(0.3, 1, height * width).reshape(height, width, 1)
    return Image.fromarray((noise * slope * (255, 160, 80)).astype(np.uint8))


def agree(ours: Tensor, theirs: Tensor) -> bool:
    """Whether two results are the same but for rounding."""
    return ours.shape == theirs.shape and bool((ours - theirs).norm() <= _TOLERANCE * theirs.norm())


def as_input(image: Image.Image, preprocessing: Preprocessing) -> Tensor:
    """The batch of one that dhd gives a backbone for `image`."""
    return Normalise(preprocessing)(preprocessing.resize(torch.from_numpy(np.array(image))[None]))


@torch.no_grad()
def check_agreement(fetched: Fetched) -> None:
    """Raise `ValueError` unless dhd and the library give the same features for a trial image."""
    image = trial_image(*fetched.preprocessing.shape)
    if len(fetched.preprocessing.mean) == 1:
        image = image.convert("L").convert("RGB")
    # A backbone that draws random numbers fails here, and must not move the run's generator.
    with private_draws():
        ours = fetched.module.eval()(as_input(image, fetched.preprocessing))
        if not agree(ours.flatten(1), fetched.reference(image).flatten(1)):
            raise ValueError("its features in dhd would differ from those of its own library. Use dhd.attach")


def check_complete(missing: list[str]) -> None:
    """Raise `ValueError` for weights that the files lack, which a library leaves random."""
    if missing:
        raise ValueError(f"its files lack {len(missing)} of its weights, such as {min(missing)}")
