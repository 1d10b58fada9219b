"""An offline run's verdict, from its findings and the figures that a reader wants beside them."""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

from dhd.diagnostics.class_shares import class_shares
from dhd.diagnostics.verdict import Change, Finding, Outcome, Verdict
from dhd.judging.meanings import sentence
from dhd.judging.vote_referee import Candidate
from dhd.model.model import Model

# The mean absolute error of the estimate after adapting, from the last row of the verdicts in docs/benchmarks.md.
ESTIMATE_ERROR = 0.04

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

    # Adapting sharpens confidence, so the estimate fits no later model. The referee's gain is added to it.
    estimate = evidence.estimate if models.before.profile.held_out else None
    checks = evidence.check_images
    return Verdict(
        outcome=outcome,
        reason=sentence(findings[0]),
        step=seen.after.step,
        images=evidence.images,
        changed=float((seen.after.outputs.predicted != seen.before.outputs.predicted).float().mean()),
        class_shares=both(shares),
        drift=both(lambda model, one: float(model.profile.drift(one.outputs.signs(pixels)).mean())),
        source_accuracy=both(lambda _, one: one.evidence.check_correct.after / checks) if checks else None,
        check_images=checks,
        estimated_accuracy=None if estimate is None else Change(estimate, min(1.0, max(0.0, estimate + evidence.gain))),
        estimate_error=None if estimate is None else ESTIMATE_ERROR,
        findings=findings,
    )
