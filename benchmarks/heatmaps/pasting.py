"""Catalogue objects, cut out and pasted at known places on aerial photos. The two are drawn independently."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import binary_fill_holes

from benchmarks.domains import domain, of_classes, split_fifth
from dhd.data import LabelledImages

SIDE, OBJECT_SIDE = 224, 104
_WHITE = 240
# Office-31's classes, the backgrounds, and how many images teach and are explained. They share no class or photo.
PARTS = {
    "choosing": (slice(0, 30, 3), "aerial/ucmerced", 500, 60),
    "scoring": (slice(1, 30, 3), "aerial/rsscn7", 1000, 200),
}


class Pasted(NamedTuple):
    """Images [n, side, side, 3], their labels by what they name, and each object's box as a mask [n, side, side].

    `bare` are the same images without their objects.
    """

    images: np.ndarray
    labels: dict[str, list[str]]
    boxes: np.ndarray
    bare: np.ndarray


def pasted(data: Path, part: str) -> tuple[Pasted, Pasted]:
    """Images to train on, and images to explain. No object or background is in both."""
    classes, backgrounds, taught, shown = PARTS[part]
    amazon, random = domain(data, "amazon"), np.random.default_rng(0)
    sources = of_classes(amazon, amazon.classes[classes]), domain(data, backgrounds)
    for_training, held_out = zip(*(split_fifth(source, 0, 0.4) for source in sources), strict=True)
    return _paste(*for_training, taught, random), _paste(*held_out, shown, random)


def _paste(objects: LabelledImages, backgrounds: LabelledImages, count: int, random: np.random.Generator) -> Pasted:
    sources = objects, backgrounds
    things, places = (one.subset(np.resize(random.permutation(len(one.labels)), count)) for one in sources)
    images, bare, boxes = [], [], np.zeros((count, SIDE, SIDE), bool)
    for index, box in enumerate(boxes):
        thing, image = _cut_out(things.images.read(index)), Image.fromarray(places.images.read(index))
        left, top = (int(random.integers(SIDE - side + 1)) for side in thing.size)
        image = image.resize((SIDE, SIDE))
        bare.append(np.array(image))
        image.paste(thing, (left, top), thing)
        box[top : top + thing.height, left : left + thing.width] = True
        images.append(np.asarray(image))
    return Pasted(np.stack(images), {"object": things.labels, "background": places.labels}, boxes, np.stack(bare))


def _cut_out(pixels: np.ndarray) -> Image.Image:
    opaque = binary_fill_holes(pixels.min(2) < _WHITE)
    thing = Image.fromarray(np.dstack([pixels, 255 * opaque.astype(np.uint8)]))
    thing = thing.crop(thing.getbbox())
    thing.thumbnail((OBJECT_SIDE, OBJECT_SIDE))
    return thing
