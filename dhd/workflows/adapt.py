"""Adapt a model to new images, with a few labels or none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dhd import processes
from dhd.data import Data
from dhd.data.sets.several import several
from dhd.errors import check_range
from dhd.files import StrPath, check_writable
from dhd.judging import meanings
from dhd.judging.doubts import DOUBTS
from dhd.judging.rules import OFFLINE, WITH_LABELS, judge
from dhd.judging.summary import summarise
from dhd.judging.verdict import Change
from dhd.judging.vote_referee import Candidate
from dhd.model.model import Model
from dhd.model.provenance import verdict_record
from dhd.report.pages.adaptation import report_adaptation
from dhd.source.carrying import carry_over, confident_images, keep_original
from dhd.training.loop import Curves
from dhd.training.offline import OfflineSession
from dhd.training.runtime import Runtime
from dhd.training.session import Request
from dhd.training.teaching import teach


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
    learn_from: Data | Sequence[Data] | None = None,
    new_classes: bool = False,
    labelled: Data | None = None,
    select: bool | None = None,
    report: StrPath | None = None,
    thumbnails: bool = True,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    device: str = "auto",
    precision: str = "auto",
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
        learn_from: A few labelled target images, or a list with those of each round. They teach, and they measure the
            result if they come from `suggest` for this model and target, or were picked at random.
        new_classes: Add those labels' classes that the model lacks, in place of refusing them.
        labelled: Labelled target images, which are scored before and after and decide nothing. Any that are learnt
            from are left out.
        select: Return the best checkpoint, or the original, in place of the last step. Only the
            default method, and a run with `learn_from`, do so unasked.
        report: An HTML file to write, with the verdict and its evidence.
        thumbnails: Whether that page may show target images.
        checkpoint: A file in which to keep the run's progress. Delete it once the model is saved.
        resume: Go on from `checkpoint` if it exists, to the weights of an unbroken run.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16" for mixed precision.
    """
    # Open. Every check that can refuse comes before the work.
    check_range("remember", remember, 0)
    if report is not None:
        check_writable(report)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    sources = [] if source is None else [source]
    request = Request(method, changes, sources, seed, fine_tune, select, several(learn_from), new_classes)
    session = OfflineSession(model, target, request, Runtime.choose(device, precision))
    scored = None if labelled is None else session.open_scored(labelled)
    session.keep_progress(checkpoint, resume)

    # Embed, train and judge.
    with session.seeded():
        session.start()
        seen, scores = _train(session)
        findings = judge(seen.after.evidence, WITH_LABELS if session.given else OFFLINE)
        outcome = meanings.outcome(findings, session.selects)
        if outcome == "kept the original":
            adapted, chosen = keep_original(session, seen.before), seen.before
            findings = (findings[0], *judge(chosen.evidence, () if session.given else DOUBTS))
        else:
            adapted, chosen = carry_over(session, seen, meanings.trusted(findings))

    # Remember, and tell.
    if remember:
        adapted.source.memory += confident_images(adapted, session.probe, chosen, remember)
    adapted.history.append(session.record(len(session.target), outcome, chosen.step))
    models, seen = Change(session.original, adapted), Change(seen.before, chosen)
    adapted.verdict = summarise(outcome, findings, models, seen, session.probe.pixel_statistics)
    if scored:
        before, after = (one.evaluate(scored, **session.runtime.keywords) for one in (models.before, adapted))
        adapted.verdict = replace(adapted.verdict, labelled=Change(before, after))
    adapted.history[-1] |= verdict_record(adapted.verdict)
    if report is not None and processes.rank() == 0:
        report_adaptation(report, session, adapted, seen, scores, labelled=scored, thumbnails=thumbnails)
    return adapted


def _train(session: OfflineSession) -> tuple[Change[Candidate], Curves]:
    """How the referee sees the original and the trained weights, and its scores along the way."""
    if session.given:
        return teach(session, session.given), {}
    selection = session.train()
    return Change(selection.original, selection.best), selection.scores
