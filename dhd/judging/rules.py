"""The verdict's rules. Each turns evidence into a finding or None, with its thresholds above it."""

from collections.abc import Callable, Sequence

from dhd.judging.doubts import DOUBTS, STREAM_DOUBTS
from dhd.judging.evidence import Evidence
from dhd.judging.verdict import Finding

Rule = Callable[[Evidence], Finding | None]


def too_few_images(evidence: Evidence) -> Finding | None:
    """A gain cannot be told from a loss."""
    few = evidence.images < evidence.needed
    return Finding("too_few_images", evidence.images, {"needed": evidence.needed}) if few else None


_LEAST_SHIFT = 0.05


def no_shift(evidence: Evidence) -> Finding | None:
    """There is nothing to adapt to."""
    if evidence.shift is None or evidence.shift >= _LEAST_SHIFT:
        return None
    return Finding("no_shift", evidence.shift)


# The vote may overrule half as many predictions again as are thought to be wrong, and a few more.
_OVERRULED_FACTOR, _OVERRULED_SLACK = 1.5, 0.02
_USUAL_STRANGENESS = 0.55


def misleading_clusters(evidence: Evidence) -> Finding | None:
    """Pretrained features may cluster by site or camera. A method that learnt that vote would look perfect."""
    if not evidence.circular or evidence.confident is None:
        return None
    # On strange images confidence says less, and more of the predictions may be wrong than it admits.
    wrong, strange = 1 - evidence.confident, max(0.0, evidence.strangeness - _USUAL_STRANGENESS)
    if evidence.overruled <= _OVERRULED_FACTOR * wrong + _OVERRULED_SLACK + strange:
        return None
    return Finding("misleading_clusters", evidence.overruled, {"wrong": wrong})


_FEWEST_ANCHORS, _LEAST_KEPT = 2, 0.7


def collapse(evidence: Evidence) -> Finding | None:
    """A class has lost its anchors. Each is judged alone, so a rare one counts as much as a common one."""
    anchors, kept, fewest = evidence.anchors, evidence.kept, _FEWEST_ANCHORS
    if evidence.counts and evidence.counts.after.count_nonzero() == 1:
        # One answer for all has lost every other class, and a referee can overlook a handful of images.
        anchors, kept, fewest = evidence.counts.before, evidence.counts.after, 1
    lost = ((anchors >= fewest) & (kept < _LEAST_KEPT * anchors)).nonzero()[:, 0].tolist()
    if not lost:
        return None
    return Finding("collapse", float(kept[lost[0]] / anchors[lost[0]]), {"class": evidence.classes[lost[0]]})


_FORGOTTEN_SHARE, _FORGOTTEN_IMAGES = 0.1, 2


def forgetting(evidence: Evidence) -> Finding | None:
    """Source images that nothing trains on have turned wrong."""
    forgotten = evidence.check_correct.before - evidence.check_correct.after
    if forgotten <= max(_FORGOTTEN_IMAGES, _FORGOTTEN_SHARE * evidence.check_images):
        return None
    return Finding("forgetting", forgotten, {"check_images": evidence.check_images})


_LOPSIDED_SHARE, _FEWEST_OTHERS = 0.9, 50


def unchecked_rare_class(evidence: Evidence) -> Finding | None:
    """Giving the common class's answer more often always wins the tally, and a rare class pays for it."""
    if evidence.counts is None:
        return None
    counts = evidence.counts.after
    others = evidence.images - int(counts.max())
    if others >= _FEWEST_OTHERS or counts.max() < _LOPSIDED_SHARE * evidence.images:
        return None
    details = {"images": evidence.images, "class": evidence.classes[int(counts.argmax())], "needed": _FEWEST_OTHERS}
    return Finding("unchecked_rare_class", others, details)


_CLEAR_GAIN, _SURE_SIGMAS, _LIKELY_SIGMAS = 0.02, 3.0, 1.0
# A method that learns from its referee wins every image that it changes, and is wrong on some of them.
_CLEAR_GAIN_IF_CIRCULAR, _LIKELY_SIGMAS_IF_CIRCULAR = 0.05, 2.0


def gain(evidence: Evidence) -> Finding:
    """How large the adapted model's lead is, and how sure."""
    clear = _CLEAR_GAIN_IF_CIRCULAR if evidence.circular else _CLEAR_GAIN
    likely = _LIKELY_SIGMAS_IF_CIRCULAR if evidence.circular else _LIKELY_SIGMAS
    if evidence.sigmas >= _SURE_SIGMAS:
        name = "clear_gain" if evidence.gain >= clear else "small_gain"
    else:
        name = "likely_gain" if evidence.sigmas >= likely else "no_gain"
    return Finding(name, evidence.gain, {"won": evidence.won, "lost": evidence.lost})


# One-sided, at 95% and 90%. Below this accuracy a target must not become familiar without a gain.
_MEASURED_GAIN_SIGMAS, _MEASURED_LOSS_SIGMAS, _POOR = 1.645, -1.282, 0.7


def measured_gain(evidence: Evidence) -> Finding:
    """What the labels show. A gain that they prove is not thrown away for the check images, but it is no success."""
    if (measured := evidence.measured) is None:
        return forgetting(evidence) or Finding("nothing_to_measure", 0)
    accuracy, forgot = measured.accuracy, forgetting(evidence)
    if evidence.measured_sigmas >= _MEASURED_GAIN_SIGMAS and accuracy.after > accuracy.before:
        name = "gain_but_forgot" if forgot else "measured_gain"
    elif forgot:
        return forgot
    elif evidence.measured_sigmas <= _MEASURED_LOSS_SIGMAS:
        name = "measured_loss"
    else:
        name = "measured_alike" if accuracy.after >= _POOR else "measured_poor"
    details = {"labels": measured.labels, "mended": evidence.won, "broken": evidence.lost}
    return Finding(name, accuracy.after - accuracy.before, details)


def no_harm(evidence: Evidence) -> Finding:
    """The most that can be said where no rule objects and the referee cannot show a gain."""
    return Finding("no_harm", evidence.images)


# In each list the first finding decides.
HARM: Sequence[Rule] = (collapse, forgetting)
BEFORE_THE_WORK: Sequence[Rule] = (too_few_images, no_shift, misleading_clusters)
OFFLINE: Sequence[Rule] = (*BEFORE_THE_WORK, *HARM, unchecked_rare_class, gain, *DOUBTS)
WITH_LABELS: Sequence[Rule] = (measured_gain,)
STREAM: Sequence[Rule] = (*HARM, too_few_images, no_harm, *STREAM_DOUBTS)


def judge(evidence: Evidence, rules: Sequence[Rule]) -> tuple[Finding, ...]:
    """All that `rules` find, in their order."""
    return tuple(finding for rule in rules if (finding := rule(evidence)))
