"""Which frames of a video show one scene, and so are one piece of evidence. Imports no torch."""

from itertools import groupby

import numpy as np

from dhd.data.images.image_set import ImageSet
from dhd.data.images.thumbnails import thumbnails, unit

# A scene lasts while its thumbnails lie within this part of the usual distance between any two frames,
_OF_THE_USUAL = 0.5
# or within this, which is how far noise takes a view in which nothing happens.
_STILL = 0.1
_PAIRS = 2048


def shots(images: ImageSet, labels: np.ndarray | None = None) -> np.ndarray:
    """For each image, the index of the earliest frame of its scene. An image that is no frame has its own.

    A scene is a run of one video's frames that stay near its first one, and keep its label if there are `labels`.
    So a slow pan is several scenes, and a video in which every frame shows something else has as many as frames.
    A frame may have several crops. Each joins the nearest scene of the frame before.
    """
    firsts = np.arange(len(images))
    indices = range(len(images)) if images.has_frames() else ()
    moments = sorted((found, index) for index in indices if (found := images.moment(index)))
    if len(moments) < 2:
        return firsts
    order = [index for _, index in moments]
    small = thumbnails(images.subset(order)).reshape(len(order), -1)
    some, others = np.random.default_rng(0).integers(len(order), size=(2, _PAIRS))
    reach = max(_STILL, _OF_THE_USUAL * np.median(np.linalg.norm(unit(small[some]) - unit(small[others]), axis=1)))
    # A frame's scenes by their video and label, each with its first image's index and thumbnail.
    present: dict[tuple[str, object], dict[int, np.ndarray]] = {}
    for moment, frame in groupby(enumerate(moments), lambda one: one[1][0]):
        present, earlier = {}, present
        for at, (_, index) in frame:
            own, row = (moment.video, labels is None or labels[index]), unit(small[at : at + 1])
            views = earlier.get(own, {})
            distances = np.linalg.norm(np.concatenate([row[:0], *views.values()]) - row, axis=1)
            firsts[index] = first = [*views][distances.argmin()] if (distances <= reach).any() else index
            present.setdefault(own, {})[first] = views.get(first, row)
    return firsts
