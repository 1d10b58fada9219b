"""Choose the images that are most worth labelling."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from dhd.cluster import connected
from dhd.data import Data
from dhd.data.images.image_set import Joined
from dhd.data.sets.claims import check_paths
from dhd.data.sets.several import as_one, several
from dhd.data.sets.spread import open_on
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.labelling.drawing import draw, worth
from dhd.labelling.given import open_given
from dhd.labelling.hearing import heard, listeners, probe_of
from dhd.labelling.searching import Searcher
from dhd.labelling.shares import Shares, parse_shares
from dhd.labelling.whole import Whole, judged
from dhd.model.model import Model, check_model
from dhd.report.pages.asking import Questions, check_form, files_of, write_questions


def suggest(
    model: Model,
    target: Data | Sequence[Data],
    n: int = 50,
    *,
    out: StrPath | None = None,
    learn_from: Data | Sequence[Data] | None = None,
    new_classes: bool = False,
    shares: Shares | None = None,
    witness: str | None = None,
    seed: int = 0,
    ray: bool | str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> list[str]:
    """The names of `n` images to label, as `predict` gives them, in a random order.

    They are drawn with known chances, which `adapt` allows for if it is given the same model and target. Of a target
    of over 3,000 images, up to a fifth are the strangest of all, or the likeliest to be of a rare class.

    Args:
        model: It is not changed.
        target: Images of the new domain, whose labels are never read.
        n: How many to pick. A warning says if there are fewer, without near-duplicates.
        out: A file to write them to: `.csv` to fill in, `.json` for Label Studio, or an `.html` page to label them on.
        learn_from: The labels so far, or a list with those of each round. Images that they mark "none of these" or
            "skipped" are not asked for again.
        new_classes: Whether those may have classes that the model lacks.
        shares: As in `adapt`, which should get the same.
        witness: The same.
        seed: Of the draw.
        ray: As in `predict`, for the passes over the target.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_model(model, "suggest")
    check_range("n", n, 1)
    check_range("seed", seed, 0)
    if out is not None:
        check_form(out)
    check_paths(model=model, data=[target, learn_from], files=files_of(out) if out else [])
    told = parse_shares(shares, model.classes, model.source.profile.shares)
    with connected(ray, device) as cluster:
        images = open_on(cluster, as_one(target, model.conversion), model.conversion)
        given = open_given(several(learn_from), images, model.classes, new_classes)
        model, adviser = listeners(model, witness, device)
        whole, searcher = Whole(images, len(given.classes), cluster), Searcher(model, precision, cluster)
        probe = probe_of(whole.ordered, given)
        hearing = heard(model, adviser, probe, told, whole.weighed(given), precision, cluster)
        aside = [index for index in range(len(probe)) if probe.digest(index) in given.aside]
        values = worth(hearing, hearing.labels, aside)
        drawing = partial(draw, hearing.opinion.company, values, seed=seed, copies=hearing.copies)
        drawn = drawing(n - (sought := whole.count_found(n)))
        found = whole.suggestions(searcher, hearing, [*drawn, *aside], sought)
    drawn = drawn if len(found) == sought else drawing(n - len(found))
    chosen = Joined([probe.subset(drawn), found])
    chosen.origin = images.origin
    if not len(chosen):
        raise DhdError(f"{images.origin}: every image is labelled already, or is a near-duplicate of one that is.")
    if len(chosen) < n:
        warnings.warn(f"{images.origin}: has only {len(chosen)} images left that are no near-duplicates.", stacklevel=2)
    order = np.random.default_rng(seed).permutation(len(chosen)) if len(found) else np.arange(len(chosen))
    if out is not None:
        beliefs = [judged(found, searcher, hearing, adviser).probabilities] if len(found) else []
        confidence, guesses = torch.cat([hearing.opinion.probabilities[drawn], *beliefs])[order].max(1)
        write_questions(out, Questions(chosen.subset(order), given.classes, guesses.tolist(), confidence.tolist()))
    return [chosen.name(index) for index in order]
