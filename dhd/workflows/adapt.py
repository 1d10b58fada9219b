"""Adapt a model to unlabelled images."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace

from dhd.data import Data, open_images, open_labelled
from dhd.data.samples import content_order, in_content_order
from dhd.devices import seeded
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.verdict import Change
from dhd.errors import DhdError, check_range
from dhd.methods import method_named
from dhd.methods.base import Adaptation, Setup
from dhd.methods.settings import Regime, Schedule
from dhd.model.model import Model
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd.training.selection import CHECKPOINTS, PROBE_IMAGES, Selection
from dhd.workflows.evidence import gather_verdict
from dhd.workflows.replay import adaptation_feed, confident_images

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
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Return a new model for `target`, whose labels are never read. Its `verdict` says whether it helped.

    Args:
        model: From `train`, `attach`, `load` or an earlier `adapt`. It is not changed.
        target: Images of the new domain.
        method: "double-head", or "double-head-paper" for the published algorithm alone.
        settings: Changes to the method's settings, such as `{"gamma": 0.5}`.
        steps: The number of updates. The default depends on the backbone and the target's size.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        source: Labelled images to replay in place of the memory.
        fine_tune: Train a pretrained backbone too.
        remember: Add this many confident target images a class to the memory, for later adaptations.
        labelled: Labelled target images, which are scored before and after and decide nothing.
        select: Return the best checkpoint, or the original, in place of the last step. Only the
            default method does so unasked.
        device: A torch device, or "auto".
        precision: "fp32", or "bf16" for mixed precision.
    """
    if not isinstance(model, Model):
        raise DhdError(f"adapt takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
    runtime, recipe = Runtime.choose(device, precision), method_named(method)
    regime = Regime.of(model.encoder.pretrained, fine_tune)
    check_range("remember", remember, 0)
    images = open_images(target)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    schedule = _schedule(recipe, regime, changes, len(images))
    replayed = None if source is None else in_content_order(open_labelled(source))
    if recipe.needs_memory and replayed is None and model.memory.check.all():
        raise DhdError(
            f"{method} replays source images, and this model holds none. Give it a source, or use double-head."
        )
    scored = None if labelled is None else open_labelled(labelled)
    for data in filter(None, (replayed, scored)):
        data.indices(model.classes)  # An unknown class is refused before any work.
    # Images that no batch would reach are left out, so that a huge target costs no more.
    images = images.subset(content_order(images)[: max(PROBE_IMAGES, schedule.steps * schedule.target_batch)])
    probe = images.subset(range(min(len(images), PROBE_IMAGES)))

    with seeded(seed, runtime.device):
        adapted = model.copy_to(runtime.device)
        frozen = regime is Regime.FROZEN
        embeddings = adapted.encoder.embed(images, cached=True) if frozen else None
        probed = None if embeddings is None else embeddings[: len(probe)]
        # Only now, so that the labelled images' order cannot reach the last bits of a cached embedding.
        scores_before = adapted.evaluate(scored, device=device) if scored else None
        feed = adaptation_feed(adapted, images, embeddings, replayed, runtime)
        selects = recipe.selects if select is None else select
        selection = Selection(adapted, probe, probed, selects)
        network = adapted.network.on_embeddings() if frozen else adapted.network
        setup = Setup(network, adapted.source_head, adapted.statistics, adapted.features, len(adapted.classes))
        learner = recipe(setup, schedule)
        adapted.target_head, adapted.gamma = learner.target_head, learner.gamma

        def observe() -> Outputs:
            assert feed.target is not None
            return adapted.observe(
                adapted.encoder.fitted_batches(feed.target) if embeddings is None else embeddings.split(4096)
            )

        checkpoints = CHECKPOINTS if selects else 1
        fit(learner, feed, runtime, "Adapting", observe=observe, checkpoint=selection.consider, checkpoints=checkpoints)
        outcome, reason = selection.conclude()
        chosen = selection.best
        if outcome == "kept the original":
            adapted, chosen = model.copy_to(runtime.device), selection.original

    verdict = gather_verdict(model, selection, chosen, outcome, reason)
    if scored and scores_before:
        verdict = replace(verdict, labelled=Change(scores_before, adapted.evaluate(scored, device=device)))
    if remember:
        adapted.memory += confident_images(adapted, probe, probed, chosen, remember)
    record = {"verb": "adapt", "method": method, "settings": asdict(schedule), "seed": seed, "backbone": regime.value}
    adapted.history.append({**record, "images": len(images), "outcome": outcome, "step": chosen.step})
    adapted.verdict = verdict
    return adapted


def _schedule(recipe: type[Adaptation], regime: Regime, changes: Mapping[str, object], images: int) -> Schedule:
    schedule = recipe.Settings.defaults(regime).updated(changes)
    if "steps" in changes or regime is Regime.FROZEN:
        return schedule
    # A backbone that goes over a small target again and again learns its own mistakes.
    enough = max(_FEWEST_STEPS, math.ceil(_MOST_PASSES * images / schedule.target_batch))
    return replace(schedule, steps=min(schedule.steps, enough))
