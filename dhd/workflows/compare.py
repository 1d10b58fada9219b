"""Run several methods and seeds from one model."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dhd.comparing.kept_runs import KeptRuns
from dhd.comparing.plan import UNADAPTED, plan_entries
from dhd.comparing.runs import Contest
from dhd.comparing.table import Comparison, tabulate
from dhd.data import Data, ImageSet, open_images
from dhd.data.batches.samples import content_order, in_content_order
from dhd.data.cache import cache_folder
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.labelling.overlap import unlearnt
from dhd.model.model import Model, check_model
from dhd.model.tuning import Tuning
from dhd.training.runtime import Runtime
from dhd.training.session import open_known
from dhd.workflows.adapt import adapt
from dhd.workflows.stream import Stream


def compare(
    model: Model,
    target: Data,
    methods: str | Iterable[str],
    *,
    seeds: int = 3,
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    labelled: Data | None = None,
    source: Data | None = None,
    source_test: Data | None = None,
    witness: str | None = None,
    fine_tune: bool = False,
    keep: StrPath | None = None,
    resume: bool = True,
    device: str = "auto",
    precision: str = "auto",
) -> Comparison:
    """Adapt `model` with each method and seed, as `adapt` would, and return the scores.

    A method that is only for streams makes one pass over `target`, and the model that it ends with is scored.

    Args:
        model: From `train`, `attach`, `load` or `adapt`. It is not changed.
        target: Images of the new domain, whose labels are never read.
        methods: Names, in a list or between commas. Settings of its own follow a name: "mdd:margin=2:lr=3e-4".
        seeds: Each method runs with the seeds from 0 to `seeds - 1`.
        settings: Changes for every method that has those settings.
        steps: The number of updates of every method but those for streams. The default is each method's own.
        labelled: Labelled target images, on which the accuracy is measured. They decide nothing. Any that have
            taught the model are left out.
        source: Labelled images that the methods with a memory replay in its place.
        source_test: Labelled source images, on which the forgetting is measured. The default is `source`.
        witness: As in `adapt`. A stream has none.
        fine_tune: Train a pretrained backbone too.
        keep: The folder for the scores of finished runs. The default is in dhd's cache.
        resume: Take a run's scores from there if its model, data, settings and method's code are the same.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16" for mixed precision.
    """
    check_model(model, "compare")
    check_range("seeds", seeds, 1)
    runtime, tuning = Runtime.choose(device, precision), Tuning.of(model.encoder.pretrained, fine_tune)
    shared = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    entries = plan_entries(methods, shared, model, tuning, source is not None)
    images = open_images(target, model.conversion)
    replayed, scored, tested = (
        None if data is None else in_content_order(open_known(data, model)) for data in (source, labelled, source_test)
    )
    scored = scored and unlearnt(scored, model.learnt_from)
    if tested := tested or replayed:
        model._taught_by(tested.images)  # Kept runs are not scored again, and would not warn.
    contest = Contest(
        model.copy_to(runtime.device), images.subset(content_order(images)), replayed, scored, tested,
        tuning, runtime, partial(adapt, witness=witness), _stream,
    )  # fmt: skip
    kept = KeptRuns(cache_folder() / "comparisons" if keep is None else keep, contest.identity() | {"witness": witness})

    if not (unadapted := resume and kept.recall({"method": UNADAPTED})):
        kept.keep({"method": UNADAPTED}, unadapted := contest.scores(contest.model))
    records = {
        (entry.title, seed): contest.result(entry, seed, kept, resume) for entry in entries for seed in range(seeds)
    }
    if all("error" in record for record in records.values()):
        raise DhdError(f"No run finished. {next(iter(records.values()))['error']}")
    return tabulate(unadapted, records, [entry.title for entry in entries if entry.streams])


def _stream(model: Model, target: ImageSet, *, seed: int, **options: Any) -> Model:
    """One pass over `target`, which is in the order of its content, shuffled as `dhd stream` does it."""
    stream = Stream(model, seed=seed, **options)
    stream.step(target.subset(np.random.default_rng(seed).permutation(len(target))))
    return stream.result()
