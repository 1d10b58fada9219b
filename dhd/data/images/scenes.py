"""Finding the frames of one scene among labelled images, which are one piece of evidence. Imports no torch."""

import numpy as np

from dhd.data.images.image_set import ImageSet
from dhd.data.images.shots import shots
from dhd.data.images.thumbnails import thumbnails, unit

_COMPARED = 2048
# A scene's longest link is at most this part of its distance from any other image.
_TIGHT, _LOOSE = 0.35, 0.7
# A few loose clusters come by chance, or are simple shapes such as the digit 1. They count if they hold most images.
_MOST = 0.5
# All the images together are measured against this, which unrelated ones of a kind seldom come under.
_USUAL_DISTANCE = 0.2


def scenes(images: ImageSet, labels: np.ndarray) -> np.ndarray:
    """For each image, the index of the first of its scene, which is mostly its own.

    A scene is a cluster of thumbnails, by single linkage, that a clear gap parts from all others. Alike but distinct
    images shade into the rest and leave no gap. Its frames share a label but for one slip, as a camera's images do not.
    A video's `shots` are scenes too.
    """
    small = thumbnails(images).reshape(len(images), -1)
    # Near copies stay near in any one direction, so overlapping blocks keep the time linear.
    direction = np.random.default_rng(0).normal(size=small.shape[1]).astype(np.float32)
    parts = np.split(small, range(_COMPARED, len(small), _COMPARED))
    order = np.concatenate([unit(part) @ direction for part in parts]).argsort(kind="stable")
    pairs = [np.stack([np.arange(len(images)), shots(images, labels)])]
    for start in range(0, max(1, len(order) - _COMPARED // 2), _COMPARED // 2):
        block = order[start : start + _COMPARED]
        pairs += [block[np.stack([one[:-1], one[1:]])] for one in _clusters(unit(small[block]), labels[block])]
    return components(np.concatenate(pairs, 1), len(images))


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` things, the first of those that `pairs` [2, n] link it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    _, firsts, component = np.unique(connected_components(graph)[1], return_index=True, return_inverse=True)
    return firsts[component]


def _clusters(rows: np.ndarray, labels: np.ndarray) -> list[list[int]]:
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if len(rows) < 2:
        return []
    products = squareform(rows @ rows.T, checks=False)
    merges = linkage(np.sqrt(np.maximum(2 - 2 * products, 0)), "single")
    joined, gaps = merges[:, :2].astype(int), np.full(2 * len(rows) - 1, _USUAL_DISTANCE)
    gaps[joined] = merges[:, 2:3]
    members = {index: [index] for index in range(len(rows))}
    tight, loose = list[list[int]](), list[list[int]]()
    for node, ((left, right), link) in enumerate(zip(joined.tolist(), merges[:, 2], strict=True), len(rows)):
        members[node] = own = members.pop(left) + members.pop(right)
        if link <= _LOOSE * gaps[node] and np.bincount(labels[own]).max() >= len(own) - 1:
            (tight if link <= _TIGHT * gaps[node] else loose).append(own)
    return tight + loose if len(set().union(*tight, *loose)) > _MOST * len(rows) else tight
