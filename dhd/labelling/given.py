"""Opening the labels that a run may learn from."""

import math
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dhd.data import Data, ImageSet, LabelledImages, open_labelled
from dhd.data.batches.samples import content_order
from dhd.data.images.image_set import Joined
from dhd.data.images.scenes import scenes
from dhd.errors import DhdError
from dhd.labelling.rows import Answered, read_rows

_MOST_LABELS = 3000


@dataclass(frozen=True)
class GivenLabels:
    """Each image once, in the order of their content. `labels` index `classes`, which end with `new_classes`.

    `rounds` says which of the sets that were given each image first came in. `weights` are those of the images
    that `dhd label` drew, and NaN for others. `aside` are the digests of images whose answers do not teach.
    If any come from its file they are `watched`: its user sees what they show, and stops at will.
    `scenes` has, for each image, the first of which its pixels are a near copy.
    """

    images: ImageSet
    labels: Tensor
    rounds: Tensor
    classes: list[str]
    new_classes: list[str]
    weights: Tensor | None = None
    aside: frozenset[bytes] = frozenset()
    watched: bool = False
    scenes: np.ndarray | None = None


def open_given(sets: Sequence[Data], target: ImageSet, known: list[str], new_classes: bool) -> GivenLabels:
    """The labelled part of each of `sets`. Of two labels for one image the later counts, with a warning."""
    parts = [_opened(data, target) for data in sets]
    opened, weights = [part[0] for part in parts], [weight for part in parts for weight in part[1]]
    classes = list(known)
    for labelled in opened:
        if new_classes:
            classes = _extended(classes, labelled)
        try:
            labelled.indices(classes)
        except DhdError as error:
            raise DhdError(f"{error} Mend the spelling, or add them with --new-classes.") from None
    images = Joined([labelled.images for labelled in opened])
    names = [name for labelled in opened for name in labelled.labels]
    rounds = [number for number, labelled in enumerate(opened) for _ in labelled.labels]
    first: dict[bytes, int] = {}
    for index in content_order(images):
        if names[earlier := first.setdefault(images.digest(index), index)] != names[index]:
            both = f"{names[earlier]!r} and then {names[index]!r}"
            warnings.warn(f"{images.name(index)!r} is labelled {both}. The later label counts.", stacklevel=1)
            names[earlier] = names[index]
    if len(kept := list(first.values())) > _MOST_LABELS:
        advice = f"A random {_MOST_LABELS:,} are learnt from. With so many, train a new model."
        warnings.warn(f"{images.origin}: has {len(kept):,} labels. {advice}", stacklevel=1)
        kept = kept[:_MOST_LABELS]
    labels = torch.tensor([classes.index(names[index]) for index in kept]).long()
    rows = {digest: row for part in parts for digest, row in part[2].items()}
    aside = frozenset(digest for digest, row in rows.items() if not row.teaches)
    learnt = images.subset(kept)
    return GivenLabels(
        learnt, labels, torch.tensor(rounds).long()[kept], classes, classes[len(known) :],
        torch.tensor(weights, dtype=torch.double)[kept], aside, any(row.watched for row in rows.values()),
        _scenes(learnt, labels.numpy()) if kept else None,
    )  # fmt: skip


def _scenes(images: ImageSet, labels: np.ndarray) -> np.ndarray:
    """One with most of a class's labels is how that class looks, as on a production line, and is no scene."""
    found = scenes(images, labels)
    return np.where(2 * np.bincount(found)[found] > np.bincount(labels)[labels], np.arange(len(found)), found)


def _opened(data: Data, target: ImageSet) -> tuple[LabelledImages, list[float], dict[bytes, Answered]]:
    """The images that teach, their weights, and any table's rows by their images' digests."""
    if not (table := read_rows(data, target)):
        labelled = open_labelled(data, target.conversion, partly=True)
        return labelled, [math.nan] * len(labelled.labels), {}
    images, rows = table
    teaching = [at for at, row in enumerate(rows) if row.teaches]
    labelled = LabelledImages(images, [row.label for row in rows]).subset(teaching)
    return labelled, [rows[at].weight for at in teaching], {images.digest(at): row for at, row in enumerate(rows)}


def _extended(classes: list[str], labelled: LabelledImages) -> list[str]:
    """With the classes that only `labelled` has. Another spelling of a class would take that class's images."""
    known, new = {_plain(name): name for name in classes}, [name for name in labelled.classes if name not in classes]
    for name in new:
        if (first := known.setdefault(_plain(name), name)) != name:
            shown = ascii if unicodedata.normalize("NFKC", name) == unicodedata.normalize("NFKC", first) else repr
            raise DhdError(
                f"{labelled.images.origin}: the new class {shown(name)} differs from {shown(first)} only in letter "
                "case, spacing or the form of its characters. Spell them alike, or give it a name of its own."
            )
    return [*classes, *new]


def _plain(name: str) -> str:
    """Without case, Unicode's variant forms, and what stands between words or cannot be seen."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return "".join(one for one in folded if one.isprintable() and one not in " _")
