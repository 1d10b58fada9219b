"""The verdict's rules. Each turns evidence into a finding or None, with its thresholds above it."""

from collections.abc import Callable, Sequence

from dhd.judging.evidence import Evidence
from dhd.judging.verdict import Finding

Rule = Callable[[Evidence], Finding | None]

_FEWEST_IMAGES = 20


def too_few_images(evidence: Evidence) -> Finding | None:
    """A gain cannot be told from a loss."""
    few = evidence.images < _FEWEST_IMAGES
    return Finding("too_few_images", evidence.images, {"needed": _FEWEST_IMAGES}) if few else None


def doubted(evidence: Evidence) -> Finding | None:
    """The class shares are unknown and matter, or the clusters are not the classes. `dhd.opinion.doubting` says how."""
    return Finding(evidence.doubt, evidence.images) if evidence.doubt else None


_FORGOTTEN_SHARE, _FORGOTTEN_IMAGES = 0.1, 2


def forgetting(evidence: Evidence) -> Finding | None:
    """Source images that nothing trains on have turned wrong."""
    forgotten = evidence.check_correct.before - evidence.check_correct.after
    if forgotten <= max(_FORGOTTEN_IMAGES, _FORGOTTEN_SHARE * evidence.check_images):
        return None
    return Finding("forgetting", forgotten, {"check_images": evidence.check_images})


# One-sided, at 95%.
SIGMAS = 1.645
_CLEAR_GAIN = 0.05


def gain(evidence: Evidence) -> Finding:
    """A model that learnt the opinion wins by it, so a gain counts only if every independent referee sees it too."""
    tally, name = evidence.tally, "no_gain"
    if tally.sigmas >= SIGMAS:
        name = "unconfirmed_gain"
        if evidence.independent:
            tally = min(evidence.independent, key=lambda one: one.lead)
            clear = tally.sigmas >= 2 * SIGMAS and tally.lead >= _CLEAR_GAIN * evidence.images
            name = "clear_gain" if clear else "disputed_gain"
    return Finding(name, tally.lead / evidence.images, tally._asdict())


def measured_gain(evidence: Evidence) -> Finding:
    """What the labels show. A gain that they prove is not thrown away for the check images, but it is no success."""
    if (measured := evidence.measured) is None:
        return forgetting(evidence) or Finding("nothing_to_measure", 0)
    change, forgot = measured.accuracy.after - measured.accuracy.before, forgetting(evidence)
    if evidence.measured_sigmas >= SIGMAS and change > 0:
        name = "gain_but_forgot" if forgot else "measured_gain"
    elif forgot:
        return forgot
    else:
        name = "measured_loss" if evidence.measured_sigmas <= -SIGMAS else "measured_alike"
    return Finding(name, change, {"labels": measured.labels, **evidence.tally._asdict()})


_FEWEST_ANCHORS, _LEAST_KEPT = 5, 0.7


def collapse(evidence: Evidence) -> Finding | None:
    """On a stream, a class has lost its anchors. Each is judged alone, so a rare one counts as much as a common one."""
    for name, anchors, kept in zip(evidence.classes, evidence.anchors, evidence.kept, strict=False):
        if anchors >= _FEWEST_ANCHORS and kept < _LEAST_KEPT * anchors:
            return Finding("collapse", kept / anchors, {"class": name})
    return None


def no_harm(evidence: Evidence) -> Finding:
    """The most that a stream can say where no rule objects."""
    return Finding("no_harm", evidence.images)


# In each list the first finding decides.
HARM: Sequence[Rule] = (collapse, forgetting)
BEFORE_THE_WORK: Sequence[Rule] = (too_few_images, doubted)
OFFLINE: Sequence[Rule] = (*BEFORE_THE_WORK, forgetting, gain)
WITH_LABELS: Sequence[Rule] = (measured_gain,)
STREAM: Sequence[Rule] = (*HARM, *BEFORE_THE_WORK, no_harm)


def judge(evidence: Evidence, rules: Sequence[Rule]) -> tuple[Finding, ...]:
    """All that `rules` find, in their order."""
    return tuple(finding for rule in rules if (finding := rule(evidence)))
