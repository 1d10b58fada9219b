"""Thresholds that keep a promise with a given confidence, by exact tests (Learn then Test: Angelopoulos et al., 2021).

All of it assumes that the labelled images are drawn at random from those that the model will meet. Images of
one of any `groups` may have been drawn together. A test then has as many trials as they are worth, roughly.
"""

from functools import lru_cache

import numpy as np
from scipy.stats import binom, hypergeom

from dhd.scores.evidence import running_worth, worth

_MOST_NEEDED = 100_000
# The tests of an error rate start at these shares of the images, so that one confident mistake does not end them.
_STARTS = (1 / 8, 1 / 4, 1 / 2)


def p_value(failures: np.ndarray | int, trials: np.ndarray | int, rate: float) -> np.ndarray:
    """The chance of so few `failures` if more than `rate` fail: in the long run, or among as many further trials.

    People check a promise on a second sample, whose own luck the binomial test leaves out. Fisher's covers it.
    """
    further = np.floor(rate * np.asarray(trials) + 1e-9) + 1
    in_a_sample = hypergeom.cdf(failures, 2 * trials, failures + further, trials)
    return np.maximum(binom.cdf(failures, trials, rate), in_a_sample)


@lru_cache
def trials_needed(rate: float, risk: float, seen: float = 0.0) -> int | None:
    """The fewest trials that prove `rate` if a share `seen` of them fail, or None if it takes over 100,000."""
    trials = np.arange(1, _MOST_NEEDED + 1)
    failures = np.round(seen * trials)
    # The cheap test first, since the other costs more and is rarely far behind.
    possible = (binom.cdf(failures, trials, rate) <= risk) & (failures >= seen * trials)
    for count, failed in zip(trials[possible], failures[possible], strict=True):
        if p_value(failed, count, rate) <= risk:
            return int(count)
    return None


def recall_threshold(scores: np.ndarray, recall: float, risk: float, groups: np.ndarray | None = None) -> float:
    """The highest score that at least `recall` of a class reach, from those of `trials_needed` or more images of it."""
    trials = len(scores) if groups is None else worth(groups)
    misses = np.arange(min(trials, int((1 - recall) * trials) + 1))
    return float(np.sort(scores)[misses[p_value(misses, trials, 1 - recall) <= risk].max() * len(scores) // trials])


def error_threshold(
    scores: np.ndarray, wrong: np.ndarray, error: float, risk: float, groups: np.ndarray | None = None
) -> float | None:
    """The lowest score above which at most `error` of the answers are `wrong`, or None if there is no proof of any.

    Thresholds are tested from the strictest down. Each start adds its part of the `risk`, and a failed test spends
    all that has been added (the fallback procedure: Wiens, 2003).
    """
    order, counts = np.argsort(-scores, kind="stable"), np.arange(1, len(scores) + 1)
    trials = counts if groups is None else running_worth(groups[order])
    scores, mistakes = scores[order], np.ceil(wrong[order].cumsum() * trials / counts)
    if not len(scores):
        return None
    # Equal scores are answered together.
    ends = np.flatnonzero(np.append(scores[:-1] > scores[1:], True))
    fewest = trials_needed(error, risk / len(_STARTS)) or _MOST_NEEDED
    enough = np.searchsorted(np.maximum.accumulate(trials), fewest) + 1
    starts = np.clip(np.multiply(_STARTS, len(scores)), enough, len(scores))
    added = np.bincount(np.searchsorted(ends + 1, starts), minlength=len(ends)) * risk / len(starts)
    level, proven = 0.0, None
    for end, more, chance in zip(ends, added, p_value(mistakes[ends], trials[ends], error), strict=True):
        level += more
        if level and chance <= level:
            proven = end
        else:
            level = 0.0
    if proven is None:
        return None
    return float(scores[proven + 1] + scores[proven]) / 2 if proven + 1 < len(scores) else 0.0
