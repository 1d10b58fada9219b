"""Gathering an adaptation's verdict from what its selection saw."""

from torch import Tensor

from dhd.diagnostics.atc import atc
from dhd.diagnostics.class_shares import class_shares
from dhd.diagnostics.verdict import Change, Outcome, Verdict
from dhd.model.model import Model
from dhd.training.selection import Candidate, Selection

# The mean absolute error of the estimate after adapting, from the last row of the verdicts in docs/benchmarks.md.
ESTIMATE_ERROR = 0.04


def gather_verdict(
    original: Model,
    adapted: Model,
    selection: Selection,
    chosen: Candidate,
    outcome: Outcome,
    reason: str,
    looks: Tensor,
) -> Verdict:
    """The evidence for `chosen`, which may be the original itself. `looks` are the probe's."""
    pair = selection.original, chosen
    classes, checks = original.classes, len(selection.check)
    shares = (class_shares(one.outputs.predicted, len(classes)).tolist() for one in pair)
    drifts = original.profile.drift(pair[0].outputs.signs(looks)), adapted.profile.drift(chosen.outputs.signs(looks))
    estimate = _estimate(original, *pair)
    return Verdict(
        outcome=outcome,
        reason=f"{reason[0].upper()}{reason[1:]}.",
        step=chosen.step,
        images=len(chosen.votes),
        changed=float((chosen.outputs.predicted != selection.original.outputs.predicted).float().mean()),
        class_shares=Change(*(dict(zip(classes, share, strict=True)) for share in shares)),
        drift=Change(*(float(drift.mean()) for drift in drifts)),
        source_accuracy=Change(*(one.check_correct / checks for one in pair)) if checks else None,
        check_images=checks,
        estimated_accuracy=estimate,
        estimate_error=ESTIMATE_ERROR if estimate else None,
    )


def _estimate(model: Model, original: Candidate, chosen: Candidate) -> Change[float] | None:
    """ATC for the original, plus the vote's gain. Adapting sharpens confidence, so ATC fits no later model."""
    if not (model.as_profiled and model.profile.held_out):
        return None
    before = atc(original.outputs.confidence, model.profile.confidence_quantiles, model.profile.accuracy)
    return Change(before, min(1.0, max(0.0, before + chosen.gain)))
