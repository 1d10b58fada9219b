"""The rules that find a label-free verdict's own assumptions broken. They choose no weights.

Accuracy cannot be identified without labels. Each of these withholds the estimate or the word "helped", and says why.
"""

from dhd.judging.evidence import Evidence
from dhd.judging.verdict import Finding

_TOO_FAR = 0.5


def far_shift(evidence: Evidence) -> Finding | None:
    """The domain shows more than the class does, and a classifier is then sure and wrong."""
    return Finding("far_shift", evidence.far) if evidence.far and evidence.far >= _TOO_FAR else None


def unmeasured_shift(evidence: Evidence) -> Finding | None:
    """A stream of single images cannot tell a new camera from things of no known class."""
    return Finding("unmeasured_shift", evidence.images) if evidence.far is None else None


_MOSTLY_WRONG, _OFTEN_WRONG = 0.5, 0.75


def mostly_wrong(evidence: Evidence) -> Finding | None:
    """The vote mends a minority's errors. It starts from the original, and shares a majority's."""
    right = _lower_opinion(evidence)
    return Finding("mostly_wrong", right) if is_mostly_wrong(right) else None


def often_wrong(evidence: Evidence) -> Finding | None:
    """The more errors show, the more are hidden: whole clusters that both estimators take for another class."""
    right = _lower_opinion(evidence)
    return Finding("often_wrong", right) if _MOSTLY_WRONG <= right < _OFTEN_WRONG else None


def _lower_opinion(evidence: Evidence) -> float:
    opinions = evidence.estimate, evidence.agreement.before if evidence.agreement else None
    return min((opinion for opinion in opinions if opinion is not None), default=1.0)


def is_mostly_wrong(right: float | None) -> bool:
    """Whether that chance of being `right` is too low for a model to learn from itself."""
    return right is not None and right < _MOSTLY_WRONG


_MOST_FALL = 0.22


def lost_confidence(evidence: Evidence) -> Finding | None:
    """So far from the source, confidence no longer says how often the model is right."""
    if evidence.estimate is None or evidence.source_accuracy - evidence.estimate <= _MOST_FALL:
        return None
    return Finding("lost_confidence", evidence.source_accuracy - evidence.estimate)


_MOST_APART = 0.2


def estimators_disagree(evidence: Evidence) -> Finding | None:
    """The original is sure of many answers that the vote contradicts."""
    if evidence.estimate is None or evidence.agreement is None:
        return None
    apart = evidence.estimate - evidence.agreement.before
    return Finding("estimators_disagree", apart) if apart > _MOST_APART else None


_MOST_ASSUMED = 0.25


def assumed_shares(evidence: Evidence) -> Finding | None:
    """A far target that looks like few classes cannot be told from one that is."""
    return Finding("assumed_shares", evidence.assumed) if evidence.assumed > _MOST_ASSUMED else None


# The source's shares would give a class this many images, so that none is no accident.
_EXPECTED_IMAGES = 5


def missing_classes(evidence: Evidence) -> Finding | None:
    """Classes that the target lacks, or that the model has gone blind to."""
    if evidence.counts is None or evidence.source_shares is None:
        return None
    missing = (evidence.counts.after == 0) & (evidence.source_shares * evidence.images >= _EXPECTED_IMAGES)
    names = [evidence.classes[index] for index in missing.nonzero()[:, 0].tolist()]
    return Finding("missing_classes", len(names), {"classes": names}) if names else None


_MOST_SHARE_CHANGE = 0.35


def other_shares(evidence: Evidence) -> Finding | None:
    """A class that swells may be the target's own mix, or may have swallowed others."""
    if evidence.counts is None or evidence.source_shares is None:
        return None
    change = float((evidence.counts.after / evidence.images - evidence.source_shares).abs().sum()) / 2
    return Finding("other_shares", change) if change > _MOST_SHARE_CHANGE else None


def lopsided(evidence: Evidence) -> Finding | None:
    """Without a source's shares to compare with, uneven predictions may be the target's mix or the model's failure."""
    if evidence.has_source or evidence.counts is None:
        return None
    uneven = float((evidence.counts.after / evidence.images - 1 / len(evidence.classes)).abs().sum()) / 2
    return Finding("lopsided", uneven) if uneven > _MOST_SHARE_CHANGE else None


_FEWEST_TO_BE_SURE = 200


def small_target(evidence: Evidence) -> Finding | None:
    """A referee that the method learns from errs too often on few images."""
    few = evidence.circular and evidence.images < _FEWEST_TO_BE_SURE
    return Finding("small_target", evidence.images, {"needed": _FEWEST_TO_BE_SURE}) if few else None


def no_scale(evidence: Evidence) -> Finding | None:
    """Confidence means something only beside that of the same network on held-out source images."""
    return Finding("no_scale", evidence.images) if evidence.estimate is None and evidence.has_source else None


def no_source(evidence: Evidence) -> Finding | None:
    """Nothing shows how far the target has moved, or what the model has forgotten."""
    return None if evidence.has_source else Finding("no_source", evidence.images)


DOUBTS = (
    *(far_shift, mostly_wrong, often_wrong, lost_confidence, estimators_disagree),
    *(assumed_shares, missing_classes, other_shares, lopsided, small_target, no_scale, no_source),
)
STREAM_DOUBTS = far_shift, mostly_wrong, lost_confidence, unmeasured_shift, no_source
