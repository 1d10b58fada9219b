"""A classifier's answers for any number of images, here or on a cluster. Imports no torch."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial

import numpy as np

from dhd.cluster import Cluster, connected
from dhd.data import Data, ImageSet, open_images
from dhd.data.images.skipping import cause_of, warn_skipped
from dhd.data.images.stretches import Faults, Work, in_stretches, up_to_a_fault, without_broken
from dhd.data.sets.spread import counting_broken, open_with_broken, skips_bad
from dhd.drift.looks import Clues
from dhd.model.predictions import Answers, Classifier, Predictions
from dhd.precision import check_precision


def predicted(
    classifier: Classifier, data: Data, device: str, precision: str, ray: bool | str | None = None,
    seen: Callable[[ImageSet, list[str]], None] | None = None,
) -> Generator[Predictions, None, None]:  # fmt: skip
    """A stretch at a time, whose images and labels have been `seen` first.

    A broken image ends them. On Ray it is a row with an error, unless `data` says to skip it.
    """
    with closing(_stretches(classifier, data, device, precision, ray)) as stretches:
        for images, predictions in stretches:
            if seen:
                seen(images, predictions.labels)
            yield predictions


def _stretches(
    classifier: Classifier, data: Data, device: str, precision: str, ray: bool | str | None
) -> Generator[tuple[ImageSet, Predictions], None, None]:
    check_precision(precision)
    if not ray:
        images = open_images(data, classifier.conversion)
        work = partial(up_to_a_fault, classifier._answering(device, precision, len(images)))
        for places, (answers, fault) in in_stretches(images, lambda: work, None, "Reading images"):
            if answers:
                part = images.subset(places[: len(answers.drift)])
                yield part, classifier._named(part, answers)
            if fault:
                raise fault
        return
    images, skips = open_with_broken(data, classifier.conversion), skips_bad(data)
    with connected(ray, device) as cluster:
        for part, answers, faults in _on_cluster(classifier, images, cluster, precision, clues=False):
            if not skips:
                yield part, with_errors(classifier, part, answers, faults)
                continue
            warn_skipped(faults.values())
            if answers:
                kept = part.subset(at for at in range(len(part)) if at not in faults)
                yield kept, classifier._named(kept, answers)


def answered(
    classifier: Classifier, data: Data, device: str, precision: str, ray: bool | str | None = None
) -> tuple[ImageSet, Answers]:
    """The images and all their answers, with any clues. On Ray a broken image is left out, and a warning names it."""
    check_precision(precision)
    if not ray:
        images = open_images(data, classifier.conversion)
        return images, classifier._classify(images, device, precision, clues=True)
    images, parts, readable = open_with_broken(data, classifier.conversion), [], list[bool]()
    with connected(ray, device) as cluster:
        for part, answers, faults in _on_cluster(classifier, images, cluster, precision, clues=True):
            warn_skipped(faults.values())
            readable += [at not in faults for at in range(len(part))]
            parts += [answers] if answers else []
    *arrays, clues = zip(*parts, strict=True)
    probabilities, drift, review = (None if one[0] is None else np.concatenate(one) for one in arrays)
    found = clues[0] and Clues(*map(np.concatenate, zip(*clues, strict=True)))
    assert probabilities is not None
    assert drift is not None
    kept = images if all(readable) else images.subset(np.flatnonzero(readable))
    return kept, Answers(probabilities, drift, review, found)


def with_errors(classifier: Classifier, images: ImageSet, answers: Answers | None, faults: Faults) -> Predictions:
    """A row for each of `images`, from the `answers` for those without `faults`. A broken one goes to any review."""
    count, readable = len(images), [at for at in range(len(images)) if at not in faults]
    probabilities, drift = np.full((count, len(classifier.classes)), np.nan, "f"), np.full(count, np.nan, "f")
    review = np.ones(count, bool) if classifier._reviews else None
    if answers:
        probabilities[readable], drift[readable] = answers.probabilities, answers.drift
        if review is not None:
            review[readable] = answers.review
    errors = [cause_of(faults[at]) if at in faults else "" for at in range(count)]
    return classifier._named(images, Answers(probabilities, drift, review), errors)


def _on_cluster(
    classifier: Classifier, images: ImageSet, cluster: Cluster | None, precision: str, clues: bool
) -> Iterator[tuple[ImageSet, Answers | None, Faults]]:
    assert cluster
    begin = partial(_tolerant, classifier._portable(), cluster.device, precision, len(images), clues)
    for places, (answers, faults) in counting_broken(images, in_stretches(images, begin, cluster, "Reading images")):
        yield images.subset(places), answers, faults


def _tolerant(
    classifier: Classifier, device: str, precision: str, count: int, clues: bool
) -> Work[tuple[Answers | None, Faults]]:
    # A machine's workers would queue for its one cache, and the next run gives an image to another machine.
    return partial(without_broken, classifier._answering(device, precision, count, clues, cached=False))
