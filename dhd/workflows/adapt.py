"""Adapt a model to unlabelled images."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace

from dhd import processes
from dhd.data import Data, open_images, open_labelled
from dhd.data.samples import content_order, in_content_order
from dhd.data.skipping import check_readable
from dhd.devices import seeded
from dhd.diagnostics.verdict import Change
from dhd.errors import DhdError, check_range
from dhd.files import StrPath, check_writable
from dhd.methods import method_named
from dhd.methods.base import Adaptation
from dhd.methods.settings import Regime, Schedule
from dhd.model.model import Model
from dhd.training.checkpoint import open_checkpoint
from dhd.training.runtime import Runtime
from dhd.training.selection import PROBE_IMAGES
from dhd.workflows.adaptation_run import AdaptationRun
from dhd.workflows.evidence import gather_verdict
from dhd.workflows.identity import data_identity, model_identity
from dhd.workflows.replay import check_needs, confident_images
from dhd.workflows.reporting import report_adaptation

_MOST_PASSES, _FEWEST_STEPS = 30, 200


def adapt(
    model: Model,
    target: Data,
    *,
    method: str = "double-head",
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    seed: int = 0,
    source: Data | None = None,
    fine_tune: bool = False,
    remember: int = 0,
    labelled: Data | None = None,
    select: bool | None = None,
    report: StrPath | None = None,
    thumbnails: bool = True,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Return a new model for `target`, whose labels are never read. Its `verdict` says whether it helped.

    Args:
        model: From `train`, `attach`, `load` or an earlier `adapt`. It is not changed.
        target: Images of the new domain.
        method: One that `dhd methods` lists, or that you have registered.
        settings: Changes to the method's settings, such as `{"gamma": 0.5}`.
        steps: The number of updates. The default depends on the backbone and the target's size.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        source: Labelled images to replay in place of the memory.
        fine_tune: Train a pretrained backbone too.
        remember: Add this many confident target images a class to the memory, for later adaptations.
        labelled: Labelled target images, which are scored before and after and decide nothing.
        select: Return the best checkpoint, or the original, in place of the last step. Only the
            default method does so unasked.
        report: An HTML file to write, with the verdict and its evidence.
        thumbnails: Whether that page may show target images.
        checkpoint: A file in which to keep the run's progress. Delete it once the model is saved.
        resume: Go on from `checkpoint` if it exists, to the weights of an unbroken run.
        device: A torch device, or "auto".
        precision: "fp32", or "bf16" for mixed precision.
    """
    if not isinstance(model, Model):
        raise DhdError(f"adapt takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
    runtime, recipe = Runtime.choose(device, precision), method_named(method)
    regime, selects = Regime.of(model.encoder.pretrained, fine_tune), recipe.selects if select is None else select
    check_range("remember", remember, 0)
    check_needs(method, recipe, model, source is not None)
    if report is not None:
        check_writable(report)
    images = open_images(target, model.window)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    schedule = _schedule(recipe, regime, changes, len(images))
    replayed = None if source is None else in_content_order(open_labelled(source, model.window))
    scored = None if labelled is None else open_labelled(labelled, model.window)
    for data in filter(None, (replayed, scored)):
        data.indices(model.classes)  # An unknown class is refused before any work.
    # Images that no batch would reach are left out, so that a huge target costs no more.
    images = images.subset(content_order(images)[: max(PROBE_IMAGES, schedule.steps * schedule.target_batch)])
    if regime is not Regime.FROZEN:  # A frozen backbone reads them all first in any case.
        check_readable(images)
        if replayed:
            check_readable(replayed.images)
    if checkpoint is not None or resume:
        identity = {
            **{"verb": "adapt", "model": model_identity(model), "target": data_identity(images), "method": method},
            "source": replayed and data_identity(replayed.images, list(replayed.labels)),
            **{"seed": seed, "fine-tuning": regime.value, "select": selects, "precision": precision},
        }
        runtime = runtime.keeping(open_checkpoint(checkpoint, identity | asdict(schedule), resume))

    with seeded(seed, runtime.device):
        run = AdaptationRun(model, images, regime is Regime.FROZEN, selects, runtime)
        # Only now, so that the labelled images' order cannot reach the last bits of a cached embedding.
        scores_before = model.evaluate(scored, device=str(runtime.device)) if scored else None
        losses = run.learn(recipe, schedule, replayed)
        adapted, chosen, outcome, reason = run.conclude(recipe.replaces_network)

    verdict = gather_verdict(model, adapted, run.selection, chosen, outcome, reason, run.looks)
    if scored and scores_before:
        scores_after = adapted.evaluate(scored, device=str(runtime.device))
        verdict = replace(verdict, labelled=Change(scores_before, scores_after))
    if remember:
        adapted.memory += confident_images(adapted, run.probe, run.probe_embeddings, chosen, remember)
    record = {"verb": "adapt", "method": method, "settings": asdict(schedule), "seed": seed, "backbone": regime.value}
    adapted.history.append({**record, "images": len(images), "outcome": outcome, "step": chosen.step})
    adapted.verdict = verdict
    if report is not None and processes.rank() == 0:
        report_adaptation(
            report, (model, adapted), (run.selection.original, chosen), run.probe,
            losses=losses, scores=run.selection.scores, labelled=scored, thumbnails=thumbnails,
        )  # fmt: skip
    return adapted


def _schedule(recipe: type[Adaptation], regime: Regime, changes: Mapping[str, object], images: int) -> Schedule:
    schedule = recipe.Settings.defaults(regime).updated(changes)
    if "steps" in changes or regime is Regime.FROZEN:
        return schedule
    # A backbone that goes over a small target again and again learns its own mistakes.
    enough = max(_FEWEST_STEPS, math.ceil(_MOST_PASSES * images / schedule.target_batch))
    return replace(schedule, steps=min(schedule.steps, enough))
