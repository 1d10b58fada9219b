"""Adapt a model to unlabelled images."""

from collections.abc import Mapping
from dataclasses import replace

from dhd import processes
from dhd.data import Data
from dhd.diagnostics.verdict import Change
from dhd.errors import check_range
from dhd.files import StrPath, check_writable
from dhd.judging import meanings
from dhd.judging.doubts import DOUBTS
from dhd.judging.rules import OFFLINE, judge
from dhd.judging.summary import summarise
from dhd.model.model import Model
from dhd.report.adaptation import report_adaptation
from dhd.source.carrying import carry_over, confident_images
from dhd.training.offline import OfflineSession
from dhd.training.runtime import Runtime
from dhd.training.session import Request, open_known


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
    # Open. Every check that can refuse comes before the work.
    check_range("remember", remember, 0)
    if report is not None:
        check_writable(report)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    request = Request(method, changes, [] if source is None else [source], seed, fine_tune, select)
    session = OfflineSession(model, target, request, Runtime.choose(device, precision))
    scored = None if labelled is None else open_known(labelled, model)
    session.keep_progress(checkpoint, resume)

    with session.seeded():
        # Embed. The target goes first, so that the labels' order cannot reach the last bits of a cached embedding.
        session.start()
        before = scored and model.evaluate(scored, device=str(session.runtime.device))
        # Train and judge.
        selection = session.train()
        findings = judge(selection.best.evidence, OFFLINE)
        outcome = meanings.outcome(findings, session.selects)
        if outcome == "kept the original":
            adapted, chosen = session.original.copy_to(session.runtime.device), selection.original
            findings = (findings[0], *judge(chosen.evidence, DOUBTS))
        else:
            adapted, chosen = carry_over(session, selection, meanings.trusted(findings))

    # Remember, and tell.
    if remember:
        adapted.memory += confident_images(adapted, session.probe, chosen, remember)
    adapted.history.append(session.record(len(session.target), outcome, chosen.step))
    seen = Change(selection.original, chosen)
    adapted.verdict = summarise(outcome, findings, Change(model, adapted), seen, session.probe.pixel_statistics)
    if scored and before:
        after = adapted.evaluate(scored, device=str(session.runtime.device))
        adapted.verdict = replace(adapted.verdict, labelled=Change(before, after))
    if report is not None and processes.rank() == 0:
        report_adaptation(report, session, adapted, seen, selection.scores, labelled=scored, thumbnails=thumbnails)
    return adapted
