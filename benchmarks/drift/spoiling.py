"""What happens to a camera in service, at several strengths."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks.domains import shuffled
from dhd.data import LabelledImages, open_labelled

_SPOILT = 150

# Each takes float pixels, a strength and a generator, and stands under the cause that `drift` should name.
_SPOILERS: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "blurrier": lambda image, sigma, _: gaussian_filter(image, (sigma, sigma, 0)),
    "darker": lambda image, gain, _: image * gain,
    "noisier": lambda image, sigma, random: image + random.normal(0, sigma, image.shape),
    "another colour": lambda image, cast, _: image * [1 + cast, 1, 1 - cast],
}
STRENGTHS = {"blurrier": (2, 4), "darker": (0.2, 0.07), "noisier": (25, 50), "another colour": (0.25,)}


def set_aside(data: LabelledImages) -> tuple[LabelledImages, LabelledImages]:
    """The images to spoil, and the others. They are the same for every seed, so that each is embedded once."""
    data, order = shuffled(data, 0), np.arange(len(data.labels))
    return data.subset(order[:_SPOILT]), data.subset(order[_SPOILT:])


def spoilt(data: LabelledImages, cause: str, strength: float) -> LabelledImages:
    """`data`, with every image changed in that way."""
    random = np.random.default_rng(0)
    images = (
        _SPOILERS[cause](data.images.read(index).astype(float), strength, random) for index in range(len(data.labels))
    )
    return open_labelled(([image.round().clip(0, 255).astype(np.uint8) for image in images], list(data.labels)))
