"""Choose the images that are most worth labelling."""

import warnings
from collections.abc import Sequence

import torch

from dhd.data import Data, open_images
from dhd.data.sets.claims import check_paths
from dhd.data.sets.several import several
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.labelling.drawing import draw, worth
from dhd.labelling.given import open_given
from dhd.labelling.hearing import hear
from dhd.labelling.shares import Shares
from dhd.model.model import Model, check_model
from dhd.report.pages.asking import Questions, check_form, files_of, write_questions


def suggest(
    model: Model,
    target: Data,
    n: int = 50,
    *,
    out: StrPath | None = None,
    learn_from: Data | Sequence[Data] | None = None,
    new_classes: bool = False,
    shares: Shares | None = None,
    witness: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> list[str]:
    """The names of `n` images to label, as `predict` gives them, in a random order.

    They are drawn with known chances, which `adapt` allows for if it is given the same model and target.

    Args:
        model: It is not changed.
        target: Images of the new domain, whose labels are never read. Of a large one, a random 3,000 are considered.
        n: How many to pick. A warning says if there are fewer, without near-duplicates.
        out: A file to write them to: `.csv` to fill in, `.json` for Label Studio, or an `.html` page to label them on.
        learn_from: The labels so far, or a list with those of each round. Images that they mark "none of these" or
            "skipped" are not asked for again.
        new_classes: Whether those may have classes that the model lacks.
        shares: As in `adapt`, which should get the same.
        witness: The same.
        seed: Of the draw.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_model(model, "suggest")
    check_range("n", n, 1)
    check_range("seed", seed, 0)
    if out is not None:
        check_form(out)
    check_paths(model=model, data=[target, learn_from], files=files_of(out) if out else [])
    images = open_images(target, model.conversion)
    given = open_given(several(learn_from), images, model.classes, new_classes)
    probe, hearing = hear(model, images, given, shares, witness, device, precision)
    aside = [index for index in range(len(probe)) if probe.digest(index) in given.aside]
    chosen = draw(hearing.opinion.company, worth(hearing, hearing.labels, aside), n, seed)
    if not chosen:
        raise DhdError(f"{images.origin}: every image is labelled already, or is a near-duplicate of one that is.")
    if len(chosen) < n:
        warnings.warn(f"{images.origin}: has only {len(chosen)} images left that are no near-duplicates.", stacklevel=2)
    if out is not None:
        confidence, guesses = hearing.opinion.probabilities[torch.tensor(chosen)].max(1)
        write_questions(out, Questions(probe.subset(chosen), given.classes, guesses.tolist(), confidence.tolist()))
    return [probe.name(index) for index in chosen]
