"""Finding copies and near copies, such as a burst's frames, which must not lie on both sides of a split."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dhd.data import ImageSet
from dhd.data.images.scenes import components
from dhd.data.images.shots import shots
from dhd.data.images.thumbnails import thumbnails

# Each image is compared with this many of the other classes, and with about this many of its own.
_COMPARED, _MOST_PARTNERS = 2048, 16
# A group with more than this part of a class is more likely a class of simple shapes, such as the digit 1.
_LARGEST_SHARE, _TIGHTENINGS = 0.25, 2


def duplicate_groups(images: ImageSet, labels: Tensor, nearness: float) -> Tensor:
    """For each of some shuffled images, the index of the first in its group. Every image is decoded.

    Two images of a class are near copies if their thumbnails lie under `nearness` times as far apart as either lies
    from any other class. So are the frames of one of a video's scenes.
    """
    # First, since it decodes a video's frames in their own order.
    scenes = torch.from_numpy(shots(images, labels.numpy())) if nearness else torch.arange(len(images))
    small = torch.from_numpy(thumbnails(images)).flatten(1)
    first: dict[bytes, int] = {}
    copies = torch.tensor([first.setdefault(images.digest(index), index) for index in range(len(images))])
    links = [torch.stack([torch.arange(len(images)), firsts]) for firsts in (copies, scenes)]
    for label in labels.unique() if nearness else ():
        members, others = (labels == label).nonzero()[:, 0], (labels != label).nonzero()[:_COMPARED, 0]
        groups = _groups_in_a_class(_unit(small[members]), _unit(small[others]), nearness)
        links.append(torch.stack([members, members[groups]]))
    return _components(torch.cat(links, 1), len(images))


def _groups_in_a_class(members: Tensor, others: Tensor, nearness: float) -> Tensor:
    apart = torch.cat([torch.cdist(part, others).amin(1) for part in members.split(_COMPARED)])
    found = list(_near_pairs(members, nearness * apart))
    pairs, ratios = torch.cat([pairs for pairs, _ in found], 1), torch.cat([ratios for _, ratios in found])
    groups = _components(pairs, len(members))
    for _ in range(_TIGHTENINGS):
        ratios = torch.where(groups.bincount()[groups[pairs[0]]] > _LARGEST_SHARE * len(members), 2 * ratios, ratios)
        groups = _components(pairs[:, ratios < 1], len(members))
    return groups


def _near_pairs(rows: Tensor, reach: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs [2, n] within each other's `reach`, and the part of it that they take. The time stays linear."""
    # Near copies stay near in any one direction.
    order = (rows @ (rows[0] - rows.mean(0))).argsort(stable=True)
    for start in range(0, len(rows), _COMPARED // 2):
        block = order[start : start + _COMPARED]
        ratios = torch.cdist(rows[block], rows[block]) / torch.minimum(reach[block, None], reach[block])
        nearest, partners = ratios.fill_diagonal_(torch.inf).topk(min(len(block), _MOST_PARTNERS), largest=False)
        own = block[:, None].expand_as(partners)
        yield torch.stack([own[nearest < 1], block[partners[nearest < 1]]]), nearest[nearest < 1]


def _unit(small: Tensor) -> Tensor:
    """Without brightness and contrast."""
    rows = small.float()
    return normalize(rows - rows.mean(1, keepdim=True))


def _components(pairs: Tensor, count: int) -> Tensor:
    return torch.from_numpy(components(pairs.numpy(), count))
