"""Adapt a model to new images, with a few labels or none."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from dhd import processes
from dhd.cluster import connected
from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.data.sets.several import as_one, reading_flags, several
from dhd.errors import check_range
from dhd.files import StrPath
from dhd.judging.referee import Candidate
from dhd.judging.rules import OFFLINE, WITH_LABELS, judge
from dhd.judging.summary import check_goal, decided, outcome, summarise, trusted
from dhd.judging.verdict import Change
from dhd.labelling.shares import Shares
from dhd.model.model import Model
from dhd.model.provenance import verdict_record
from dhd.report.pages.adaptation import report_adaptation
from dhd.report.words.findings import reason
from dhd.source.carrying import carry_over, confident_images, keep_original, mean_drift
from dhd.source.distilling.moving import check_move, move
from dhd.training.checkpoint import stopped_identity
from dhd.training.loop import Curves
from dhd.training.offline import OfflineSession
from dhd.training.runtime import Runtime
from dhd.training.session import Request
from dhd.training.teaching import teach


def adapt(
    model: Model,
    target: Data | Sequence[Data],
    *,
    method: str = "double-head",
    settings: Mapping[str, object] | None = None,
    steps: int | None = None,
    seed: int = 0,
    source: Data | None = None,
    shares: Shares | None = None,
    witness: str | None = None,
    backbone: str | None = None,
    goal: float | None = None,
    fine_tune: bool | None = None,
    remember: int = 0,
    learn_from: Data | Sequence[Data] | None = None,
    new_classes: bool = False,
    labelled: Data | None = None,
    select: bool | None = None,
    out: StrPath | None = None,
    report: StrPath | None = None,
    thumbnails: bool = True,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    ray: bool | str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Model:
    """Return a new model for `target`, whose labels are never read. Its `verdict` says whether it helped.

    Args:
        model: From `train`, `attach`, `load` or an earlier `adapt`. It is not changed.
        target: Images of the new domain, or a list with those of several sites, which get one model.
        method: One that `dhd methods` lists, or that you have registered.
        settings: Changes to the method's settings, such as `{"gamma": 0.5}`.
        steps: The number of updates. The default depends on the backbone and the target's size.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        source: Labelled images to replay in place of the memory.
        shares: The target's rough class shares, such as `{"good": 0.98}`, "equal" or "source". Classes that are not
            named divide the rest. Without them or labels, a target that looks lopsided keeps the original.
        witness: A second backbone that only advises, or "none". The default is "facebook/dinov2-small".
        backbone: Move the classifier onto this pretrained backbone, which is then the default witness too.
        goal: The accuracy that is needed, on which the verdict then gives a `decision`.
        fine_tune: Train all of a pretrained backbone, or none of it. The default is the last half of a light one that
            has a witness, and otherwise none.
        remember: Add this many confident target images a class to the memory, for later adaptations.
        learn_from: A few labelled target images, or a list with those of each round. They teach, and they measure the
            result if they come from `suggest` for this model and target, or were picked at random.
        new_classes: Add those labels' classes that the model lacks, in place of refusing them.
        labelled: Labelled target images, which are scored before and after and decide nothing. Any that are learnt
            from are left out.
        select: Return the best checkpoint, or the original, in place of the last step. Only the
            default method, and a run with `learn_from`, do so unasked.
        out: A `.dhd` file to save the result in, which the report then names.
        report: An HTML file to write, with the verdict and its evidence.
        thumbnails: Whether that page may show target images.
        checkpoint: A file in which to keep the run's progress. Delete it once the model is saved.
        resume: Go on from `checkpoint` if it exists, to the weights of an unbroken run.
        ray: As in `predict`, for the passes over the target before training, which stays here.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16" for mixed precision.
    """
    # Open. Every check that can refuse comes before the work.
    check_range("remember", remember, 0)
    check_goal(goal)
    if backbone:
        unheeded = {"--method": method != "double-head", "--set": settings, "--steps": steps is not None}
        check_move(backbone, unheeded | {"--source": source is not None, "--fine-tune": fine_tune})
    check_paths(model=model, data=[target, source, learn_from, labelled], new_model=out, files=[report, checkpoint])
    # A stopped run keeps what was chosen for it, whatever can be downloaded now.
    stopped = stopped_identity(checkpoint, resume)
    changes = {**(settings or {}), **({} if steps is None else {"steps": steps})}
    changes = {"steps": stopped["steps"], **changes} if "steps" in stopped else changes
    witness = witness or stopped.get("witness")
    request = Request(
        method, changes, [] if source is None else [source], seed, fine_tune, select, several(learn_from), new_classes,
        shares, witness, backbone,
    )  # fmt: skip
    with ExitStack() as run:
        cluster = run.enter_context(connected(ray, device))
        reading, target = reading_flags(target), as_one(target, model.conversion)
        session = OfflineSession(model, target, request, Runtime.choose(device, precision), cluster)
        scored = None if labelled is None else session.open_scored(labelled)
        session.keep_progress(checkpoint, resume)

        # Embed, form an opinion, train and judge.
        run.enter_context(session.seeded())
        session.start()
        seen, scores = _train(session)
        findings = judge(seen.after.evidence, WITH_LABELS if len(session.given.labels) else OFFLINE)
        result = outcome(findings, session.selects and not (backbone and findings[0].name == "no_gain"))
        if result == "kept the original":
            adapted, chosen = keep_original(session, seen.before), seen.before
        else:
            adapted, chosen = carry_over(session, seen, trusted(findings))
    if not adapted.calibration:
        session.warn_of_lost_rule()

    # Remember, and tell.
    if remember:
        adapted.source.memory += confident_images(adapted, session.probe, chosen, remember)
    adapted.history.append(session.record(len(session.target), result, chosen.step))
    seen = Change(seen.before, chosen)
    drift = Change(mean_drift(session.original, seen.before, session.probe), mean_drift(adapted, chosen, session.probe))
    verdict = summarise(result, reason(findings), findings, seen, drift)
    if scored:
        both = (one.evaluate(scored, **session.runtime.keywords) for one in (session.original, adapted))
        verdict = replace(verdict, labelled=Change(*both))
    adapted.verdict = decided(verdict, goal)
    adapted.history[-1] |= verdict_record(adapted.verdict)
    if out is not None and processes.rank() == 0:
        adapted.save(out)
    if report is not None and processes.rank() == 0:
        report_adaptation(
            report, session, adapted, seen, scores, out=out, reading=reading, labelled=scored, thumbnails=thumbnails
        )
    return adapted


def _train(session: OfflineSession) -> tuple[Change[Candidate], Curves]:
    """How the referee sees the original and the trained weights, and its scores along the way."""
    if session.request.backbone:
        return move(session, session.request.backbone), {}
    if len(session.given.labels):
        return teach(session), {}
    selection = session.train()
    return Change(selection.original, selection.best), selection.scores
