"""All of a target, of which the probe is a random sample, and what labels can use of the rest."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhd.cluster import Cluster
from dhd.data import ImageSet
from dhd.data.images.image_set import Joined
from dhd.data.images.stretches import by_content
from dhd.labelling.given import GivenLabels
from dhd.labelling.hearing import IMAGES_A_CLASS, Hearing, probe_size
from dhd.labelling.searching import Listed, Searcher, Sought, picks
from dhd.model.embedder import Embedder
from dhd.model.witnesses import Adviser

# The part of a round of suggestions that is searched for, if nearly all of the target lies beyond the probe.
_FOUND_SHARE = 0.2
# A class is rare with less than this part of an equal share.
_RARE_SHARE = 0.5


class Finds(NamedTuple):
    """`images` from beyond the probe, and their class `probabilities`."""

    images: ImageSet
    probabilities: Tensor


class Whole:
    """`ordered` are a target's `images` in the order of their content. The first are the probe's."""

    def __init__(self, images: ImageSet, classes: int, cluster: Cluster | None = None) -> None:
        self.images, order = images, by_content(images, cluster)
        self.ordered = Joined([images], array("q", order.astype("q").tobytes()))
        self._probed = min(len(images), probe_size(classes))
        self._beyond = 1 - self._probed / len(images)
        self._ranks = order.argsort() - self._probed

    def count_found(self, count: int) -> int:
        """How many of so many suggestions are searched for. The others are drawn from the probe."""
        return round(count * _FOUND_SHARE * self._beyond)

    def weighed(self, given: GivenLabels) -> GivenLabels:
        """With no weight for the labels of images that `suggest` searched for, which are no sample of anything.

        They are those beyond the probe, in a round that has as few such as `suggest` gives, and fewer than chance
        would. The probe is a random sample, so a round that is mistaken for one loses labels and gains no bias.
        """
        if not self._beyond or given.weights is None:
            return given
        last, weights = self.ordered.digest(self._probed - 1), given.weights.clone()
        beyond = torch.tensor([given.images.digest(at) > last for at in range(len(given.images))]).bool()
        shares = np.array([_FOUND_SHARE * self._beyond, self._beyond])
        for own in ((given.rounds == number) & weights.isnan() for number in given.rounds.unique()):
            searched, random = int((own & beyond).sum()) * np.log(shares) + int((own & ~beyond).sum()) * np.log1p(
                -shares
            )
            weights[own & beyond & bool(searched > random)] = 0
        return replace(given, weights=weights)

    def suggestions(self, searcher: Searcher, hearing: Hearing, drawn: Sequence[int], count: int) -> ImageSet:
        """Up to `count` images from beyond the probe: strange ones, and ones that may be of its rare classes."""
        if not count:
            return self.images.subset([])
        sought = Sought(hearing, _rare_classes(hearing), strange=True)
        avoided = torch.tensor([*drawn, *hearing.labels.places.tolist()]).long()
        return self.images.subset(picks(self._search(searcher, hearing, sought), sought, avoided, count))

    def like_the_labels(self, searcher: Searcher, hearing: Hearing, adviser: Adviser | None) -> Finds | None:
        """The images beyond the probe that are likeliest to be of a rare class that has a label."""
        labelled = hearing.labels.indices.tolist()
        if not (self._beyond and (classes := [index for index in _rare_classes(hearing) if index in labelled])):
            return None
        lists = self._search(searcher, hearing, Sought(hearing, classes, strange=False))
        places = sorted({place for listed in lists for place in listed.places.tolist()}, key=self._ranks.__getitem__)
        return judged(self.images.subset(places), searcher, hearing, adviser) if places else None

    def _search(self, searcher: Searcher, hearing: Hearing, sought: Sought) -> list[Listed]:
        given = hearing.given
        closed = given.aside | set(map(given.images.digest, range(len(given.images))))
        return searcher.search(self.images, self._ranks, sought, closed)


def judged(images: ImageSet, searcher: Searcher, hearing: Hearing, adviser: Adviser | None) -> Finds:
    """By an opinion on them and the probe together. They are no sample, so the target's shares do not bind it."""
    model, precision = searcher.model, searcher.precision
    outputs = model.observe(Embedder(model.encoder, searcher.tuning, precision=precision).batches(images))
    theirs = Hearing.of(model, outputs, images, adviser, None, hearing.given, precision).witnesses
    witnesses = [
        replace(probed, scores=_before(found.scores, probed.scores), space=_before(found.space, probed.space))
        for found, probed in zip(theirs, hearing.witnesses, strict=True)
    ]
    return Finds(
        images, replace(hearing, witnesses=witnesses, shares=None, shots=None).opinion.probabilities[: len(images)]
    )


def _before(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return None if first is None or second is None else torch.cat([first, second])


def _rare_classes(hearing: Hearing) -> list[int]:
    """To the model, to the opinion, or among the labels that were drawn if it has any label. The rarest are first."""
    scores, given = hearing.witnesses[0].scores, hearing.given
    assert scores is not None
    classes, drawn = len(given.classes), given.labels if given.weights is None else given.labels[given.weights != 0]
    model, opinion, labels = (
        one.bincount(minlength=classes) / max(1, len(one))
        for one in (scores.argmax(1), hearing.opinion.probabilities.argmax(1), drawn)
    )
    shares = model.minimum(opinion).minimum(labels.where(given.labels.bincount(minlength=classes) > 0, 1))
    least = max(IMAGES_A_CLASS / len(scores), _RARE_SHARE / classes)
    return [index for index in shares.argsort(stable=True).tolist() if shares[index] < least]
