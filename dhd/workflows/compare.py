"""Run several methods and seeds from one model."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from dhd import processes
from dhd.data import Data, LabelledImages, open_images, open_labelled
from dhd.data.cache import cache_folder
from dhd.data.samples import content_order, in_content_order
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.methods.settings import Regime
from dhd.model.model import Model
from dhd.training.runtime import Runtime
from dhd.workflows.comparison_plan import UNADAPTED, Entry, plan_entries
from dhd.workflows.comparison_runs import Contest, labelled_identity
from dhd.workflows.comparison_table import Comparison, tabulate
from dhd.workflows.kept_runs import KeptRuns, Record, code_identity

__all__ = ["Comparison", "compare"]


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
    fine_tune: bool = False,
    keep: StrPath | None = None,
    resume: bool = True,
    device: str = "auto",
    precision: str = "fp32",
) -> Comparison:
    """Adapt `model` with each method and seed, as `adapt` would, and return the scores.

    Args:
        model: From `train`, `attach`, `load` or `adapt`. It is not changed.
        target: Images of the new domain, whose labels are never read.
        methods: Names, in a list or between commas. Settings of its own follow a name: "mdd:margin=2:lr=3e-4".
        seeds: Each method runs with the seeds from 0 to `seeds - 1`.
        settings: Changes for every method that has those settings.
        steps: The number of updates of every method. The default is each method's own.
        labelled: Labelled target images, on which the accuracy is measured. They decide nothing.
        source: Labelled images that the methods with a memory replay in its place.
        source_test: Labelled source images, on which the forgetting is measured. The default is `source`.
        fine_tune: Train a pretrained backbone too.
        keep: The folder for the scores of finished runs. The default is in dhd's cache.
        resume: Take a run's scores from there if its model, data, settings and method's code are the same.
        device: A torch device, or "auto".
        precision: "fp32", or "bf16" for mixed precision.
    """
    if not isinstance(model, Model):
        raise DhdError(f"compare takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
    check_range("seeds", seeds, 1)
    runtime, regime = Runtime.choose(device, precision), Regime.of(model.encoder.pretrained, fine_tune)
    shared = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    entries = plan_entries(methods, shared, model, regime, source is not None)
    images = open_images(target, model.window)
    replayed, scored, tested = (_open(data, model) for data in (source, labelled, source_test))
    contest = Contest(
        model.copy_to(runtime.device), images.subset(content_order(images)), replayed, scored, tested or replayed,
        regime, runtime,
    )  # fmt: skip
    kept = KeptRuns(cache_folder() / "comparisons" if keep is None else keep, contest.identity())

    if not (unadapted := resume and kept.recall({"method": UNADAPTED})):
        kept.keep({"method": UNADAPTED}, unadapted := contest.scores(contest.model))
    records = {
        (entry.title, seed): _run(contest, entry, seed, kept, resume) for entry in entries for seed in range(seeds)
    }
    if all("error" in record for record in records.values()):
        raise DhdError(f"No run finished. {next(iter(records.values()))['error']}")
    return tabulate(unadapted, records)


def _open(data: Data | None, model: Model) -> LabelledImages | None:
    if data is None:
        return None
    labelled = open_labelled(data, model.window)
    labelled.indices(model.classes)  # An unknown class is refused before any work.
    return in_content_order(labelled)


def _run(contest: Contest, entry: Entry, seed: int, kept: KeptRuns, resume: bool) -> Record:
    identity = {
        **{"method": entry.method, "code": code_identity(entry.recipe), "seed": seed},
        # Steps that were not asked for are cut down on a small target.
        **{"settings": asdict(entry.schedule), "steps given": "steps" in entry.changes},
        "source": labelled_identity(contest.source if entry.replays_source else None),
    }
    if resume and identity["code"] and (record := kept.recall(identity)):
        return record
    if processes.rank() == 0:
        print(f"Running {entry.title} with seed {seed}.", file=sys.stderr)
    contest.prepare(entry)
    try:
        record = contest.run(entry, seed)
    except DhdError as error:
        # One method that diverges is a result, and no reason to give up the others.
        warnings.warn(f"{entry.title} failed with seed {seed}. {error}", stacklevel=2)
        return {"error": str(error)}
    kept.keep(identity, record)
    return record
