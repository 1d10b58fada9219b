"""An offline run's verdict, from its findings and the figures that a reader wants beside them."""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

from dhd.judging.evidence import Evidence
from dhd.judging.meanings import doubts, reason
from dhd.judging.verdict import Change, Finding, Measured, Outcome, Verdict
from dhd.judging.vote_referee import Candidate
from dhd.model.model import Model
from dhd.scores.class_shares import class_shares
from dhd.scores.weighted import interval

# The mean absolute error of the estimate after adapting, from the last row of the verdicts in docs/benchmarks.md.
ESTIMATE_ERROR = 0.035

Figure = TypeVar("Figure")


def summarise(
    outcome: Outcome, findings: tuple[Finding, ...], models: Change[Model], seen: Change[Candidate], pixels: Tensor
) -> Verdict:
    """For the `models` that went in and came out, as they were `seen` on a probe with those pixel statistics."""
    evidence, classes = seen.after.evidence, models.before.classes

    def both(figure: Callable[[Model, Candidate], Figure]) -> Change[Figure]:
        return Change(figure(models.before, seen.before), figure(models.after, seen.after))

    def shares(_: Model, one: Candidate) -> dict[str, float]:
        return dict(zip(classes, class_shares(one.outputs.predicted, len(classes)).tolist(), strict=True))

    estimated = None if doubts(findings) else estimate(evidence)
    checks = evidence.check_images
    return Verdict(
        outcome=outcome,
        reason=reason(findings),
        step=seen.after.step,
        images=evidence.images,
        changed=float((seen.after.outputs.predicted != seen.before.outputs.predicted).float().mean()),
        class_shares=both(shares),
        drift=both(lambda model, one: float(model.source.profile.drift(one.outputs.signs(pixels)).mean())),
        source_accuracy=both(lambda _, one: one.evidence.check_correct.after / checks) if checks else None,
        check_images=checks,
        estimated_accuracy=estimated,
        estimate_error=None if estimated is None else ESTIMATE_ERROR,
        findings=findings,
        measured=evidence.measured,
        accuracy_interval=_intervals(evidence.measured) if evidence.measured else None,
    )


def estimate(evidence: Evidence) -> Change[float] | None:
    """Confidence misses the errors that the original is sure of, and the vote those that it shares with it.

    Adapting sharpens confidence, so only the original's is read.
    """
    if evidence.confident is None or evidence.agreement is None:
        return None
    unseen = max(0.0, evidence.agreement.before - evidence.confident)
    return Change(evidence.agreement.before - unseen, max(0.0, evidence.agreement.after - unseen))


def _intervals(measured: Measured) -> Change[tuple[float, float]]:
    return Change(*(interval(share, measured.effective_labels) for share in vars(measured.accuracy).values()))
