"""Searching all of a large target for what its probe has too little of. Memory does not grow with the target.

Each image gets a score for each thing that is sought, and only the best few of each are kept:

    strangeness   the distance to its third nearest image of the probe, or to a labelled one if that is nearer
    a class       the model's lead for it, and with labels the whitened cosine to them (as in linear discriminants)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dhd.cluster import Cluster
from dhd.data import ImageSet
from dhd.data.images.skipping import warn_skipped
from dhd.data.images.stretches import Faults, Work, in_stretches, without_broken
from dhd.labelling.hearing import Hearing
from dhd.model.calibration import leads
from dhd.model.embedder import Embedder
from dhd.model.model import Model
from dhd.model.tuning import Tuning

_WIDEST, _NEIGHBOUR = 2048, 3
# A find has to outscore this part of the probe. So a worker sends back little.
_ORDINARY = 0.99
_MOST_A_LIST, _MOST_IN_ALL = 100, 1000
# Near copies lie within this part of the usual strangeness.
_NEAR = 0.09


class Listed(NamedTuple):
    """Images by their `places` in the target, with their `scores` and their `units` in the model's space."""

    places: Tensor
    scores: Tensor
    units: Tensor

    def only(self, chosen: Tensor) -> "Listed":
        """Some of them."""
        return Listed(*(part[chosen] for part in self))


class Sought:
    """What is sought beyond the probe of a `hearing`: any `strange` images first, and then images of some `classes`."""

    def __init__(self, hearing: Hearing, classes: Sequence[int], strange: bool) -> None:
        own, labels = hearing.witnesses[0], hearing.labels
        assert own.space is not None
        assert own.scores is not None
        self._blocks, self.strange = len(own.weights), strange
        blocks = self._pooled(own.space)
        self._mean = blocks.mean(0)
        self._scale = torch.tensor(own.weights) / (blocks - self._mean).square().sum(2).mean(0).sqrt().clamp(min=1e-12)
        self.probe = self.units(own.space)
        count = max(1, len(self.probe) - len(labels.places))
        self._unlabelled, self._labelled = self.probe[:count], self.probe[labels.places]
        self._known = [index for index in classes if index < own.scores.shape[1]]
        self._root, self._examples = None, self.probe[:0]
        if shown := [index for index in classes if (labels.indices == index).any()]:
            self._root = torch.linalg.cholesky(self.probe.T @ self.probe + torch.eye(self.probe.shape[1]))
            whitened = self._whitened(self._labelled)
            self._examples = torch.stack([whitened[labels.indices == index].mean(0) for index in shown])
        # An image of the probe is its own nearest.
        self.near = _NEAR * float(self._strangeness(self._unlabelled, _NEIGHBOUR + 1).median()) + 1e-5
        self.least = self.scores(self._unlabelled, own.scores[:count], _NEIGHBOUR + 1).quantile(_ORDINARY, 0)

    def units(self, points: Tensor) -> Tensor:
        """Unit vectors from the probe's mean."""
        return functional.normalize(((self._pooled(points) - self._mean) * self._scale[:, None]).flatten(1))

    def scores(self, units: Tensor, logits: Tensor, neighbour: int = _NEIGHBOUR) -> Tensor:
        """[n, lists]."""
        strangeness = [self._strangeness(units, neighbour)[:, None]] if self.strange else []
        likeness = [self._whitened(units) @ self._examples.T] if len(self._examples) else []
        return torch.cat([*strangeness, *likeness, leads(logits)[:, self._known]], 1)

    def turns(self) -> list[int]:
        """The lists in the order in which they give picks. Labels point best, so theirs have every other turn."""
        strange, shown = [*range(self.strange)], range(self.strange, self.strange + len(self._examples))
        others = [one for known in range(shown.stop, len(self.least)) for one in (known, *strange)] or strange
        if not (shown and others):
            return [*shown, *others]
        return [one for pair in islice(zip(cycle(shown), cycle(others)), len(shown) * len(others)) for one in pair]

    def _strangeness(self, units: Tensor, neighbour: int) -> Tensor:
        nearest = (units @ self._unlabelled.T).topk(min(neighbour, len(self._unlabelled))).values[:, -1:]
        return 1 - torch.cat([nearest, units @ self._labelled.T], 1).amax(1)

    def _whitened(self, units: Tensor) -> Tensor:
        assert self._root is not None
        return functional.normalize(torch.linalg.solve_triangular(self._root.T, units, upper=True, left=False))

    def _pooled(self, points: Tensor) -> Tensor:
        blocks = points.unflatten(1, (self._blocks, -1))
        return functional.adaptive_avg_pool1d(blocks, min(blocks.shape[2], _WIDEST // self._blocks))


@dataclass(frozen=True)
class Searcher:
    """A `model` that is one network, as the hearing heard it. Its embeddings are cached unless `tuning` moves them."""

    model: Model
    precision: str
    cluster: Cluster | None = None
    tuning: Tuning = Tuning.FROZEN

    def search(self, target: ImageSet, ranks: np.ndarray, sought: Sought, closed: frozenset[bytes]) -> list[Listed]:
        """Each list, best first and without near copies. Of two equals the one of lower rank comes first.

        Images with a negative rank are left out, as are those with the `closed` digests. A broken one is named.
        """
        cluster, length = self.cluster, max(1, min(_MOST_A_LIST, _MOST_IN_ALL // len(sought.least)))
        model, device = (self.model._portable(), cluster.device) if cluster else (self.model, None)
        cached = not (cluster or self.tuning.moves_backbone)
        begin = partial(_scoring, model, device, self.precision, cached, len(target), sought, closed)
        lists = [Listed(torch.zeros(0).long(), torch.zeros(0), sought.probe[:0])] * len(sought.least)
        for stretch, (found, faults) in in_stretches(target, begin, cluster, "Searching all images"):
            warn_skipped(faults.values())
            if found is None:
                continue
            readable = torch.tensor([place for at, place in enumerate(stretch) if at not in faults])
            places = readable[torch.from_numpy(found.places)]
            new = Listed(places, *map(torch.from_numpy, found[1:])).only(torch.from_numpy(ranks[places.numpy()] >= 0))
            for column, old in enumerate(lists):
                least = old.scores[-1] if len(old.scores) == length else sought.least[column]
                if (entering := new.scores[:, column] >= least).any():
                    own = new._replace(scores=new.scores[:, column]).only(entering)
                    lists[column] = _best(
                        Listed(*map(torch.cat, zip(old, own, strict=True))), ranks, sought.near, length
                    )
        return lists


def picks(lists: list[Listed], sought: Sought, avoided: Tensor, count: int) -> list[int]:
    """Up to `count` places from the lists in turn.

    None is a near copy of another, or of the probe's images at `avoided`. What is like a pick is no longer strange.
    """
    taken, chosen, turns = sought.probe[avoided], list[int](), sought.turns()
    while turns and len(chosen) < count:
        listed, column = lists[turns[0]], turns.pop(0)
        distances = functional.pad(1 - listed.units @ taken.T, (0, 1), value=2).amin(1)
        if (free := distances > sought.near).any():
            scores = listed.scores.minimum(distances) if column < sought.strange else listed.scores
            best = int(scores.where(free, -torch.inf).argmax())
            taken = torch.cat([taken, listed.units[best, None]])
            chosen.append(int(listed.places[best]))
            turns.append(column)
    return chosen


class _Found(NamedTuple):
    places: np.ndarray
    scores: np.ndarray
    units: np.ndarray


def _scoring(
    model: Model, device: str | None, precision: str, cached: bool, count: int, sought: Sought, closed: frozenset[bytes]
) -> Work[tuple[_Found | None, Faults]]:
    model.modules.to(device)
    embedder = Embedder(model.encoder, cached=cached, precision=precision, count=count)

    def standing_out(images: ImageSet) -> _Found:
        outputs = model.observe(embedder.batches(images))
        scores = sought.scores(units := sought.units(outputs.points), outputs.logits)
        beyond = (scores > sought.least).any(1).nonzero()[:, 0].tolist()
        places = np.array([place for place in beyond if not (closed and images.digest(place) in closed)], int)
        return _Found(places, scores.numpy()[places], units.numpy()[places])

    return partial(without_broken, standing_out)


def _best(listed: Listed, ranks: np.ndarray, near: float, length: int) -> Listed:
    listed = listed.only(torch.from_numpy(np.lexsort([ranks[listed.places.numpy()], -listed.scores.numpy()])))
    is_copy = (1 - listed.units @ listed.units.T <= near).tril(-1).any(1)
    return listed.only((~is_copy).nonzero()[:length, 0])
