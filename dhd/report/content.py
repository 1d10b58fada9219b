"""All that a report shows, as plain values. Every text may be a user's, and is shown as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Lines = Mapping[str, Sequence[tuple[float, float]]]
"""Curves by name, each as (x, value) pairs."""

Tone = Literal["good", "doubtful", "neutral"]


@dataclass(frozen=True)
class Number:
    """A figure under the headline, already formatted, with what it was `before` and a line that explains it."""

    label: str
    value: str
    before: str = ""
    note: str = ""


@dataclass(frozen=True)
class FeatureMap:
    """Target images [n, 2] with their predicted classes [n], and source images [m, 2] with their labels [m].

    `classes` are those that get a colour. With `counts` [n], each point is the centre of that many images.
    """

    classes: list[int]
    points: np.ndarray
    predicted: np.ndarray
    source_points: np.ndarray
    source_labels: np.ndarray
    counts: np.ndarray | None = None


@dataclass(frozen=True)
class Example:
    """A target image with its predicted class, and the class that it had `before` if that was another.

    `thumbnail` is a JPEG file's bytes, or None to show the name alone.
    """

    name: str
    label: str
    confidence: float
    before: str | None = None
    thumbnail: bytes | None = None


@dataclass(frozen=True)
class Content:
    """One page. A part that is left empty is left out.

    The mappings hold one entry for each thing compared, under the name to show, such as "Before" and
    "After". The last entry is the result.

    Attributes:
        title: What kind of report this is.
        headline: The outcome in a few words, in the colour of `tone`.
        summary: Why, in a sentence or two.
        classes: The class names, which all class indices refer to.
        numbers: The few figures that matter most.
        advice: What to do next, a sentence each.
        curves_title: The heading above the curves.
        x_label: What the curves' x counts.
        returned_at: The x of the weights that were returned, which is marked on the curves.
        online_accuracy: Accuracy from 0 to 1. These curves share one plot.
        scores: Shares, shown as percentages, with a plot each.
        losses: A plot each.
        explanations: A line under a score's or a loss's plot, by its name.
        maps: The features in two dimensions.
        shares: The share of each class, [classes].
        recalls: The recall of each class for which it is known.
        drift: Each image's drift, from 0 to 1, shown as a histogram.
        drift_curves: Mean drift over time. These share one plot.
        changed: Some of the images whose label changed.
        uncertain: The least certain images.
        confusions: Counts [true, predicted].
        facts: How the run was made, for the foot of the page.
    """

    title: str
    headline: str
    summary: str
    classes: Sequence[str]
    tone: Tone = "neutral"
    numbers: Sequence[Number] = ()
    advice: Sequence[str] = ()
    curves_title: str = "How the run went"
    x_label: str = "step"
    returned_at: int | None = None
    online_accuracy: Lines = field(default_factory=dict)
    scores: Lines = field(default_factory=dict)
    losses: Lines = field(default_factory=dict)
    explanations: Mapping[str, str] = field(default_factory=dict)
    maps: Mapping[str, FeatureMap] = field(default_factory=dict)
    shares: Mapping[str, ArrayLike] = field(default_factory=dict)
    recalls: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    drift: Mapping[str, ArrayLike] = field(default_factory=dict)
    drift_curves: Lines = field(default_factory=dict)
    changed: Sequence[Example] = ()
    uncertain: Sequence[Example] = ()
    confusions: Mapping[str, np.ndarray] = field(default_factory=dict)
    facts: Mapping[str, object] = field(default_factory=dict)
