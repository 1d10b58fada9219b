"""All that a report shows, as plain values. Every text may be a user's, and is shown as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from dhd.report.words.text import Tone
    from dhd.scores.metrics import Confusion

Lines = Mapping[str, Sequence[tuple[float, float]]]
"""Curves by name, each as (x, value) pairs."""


@dataclass(frozen=True)
class Number:
    """A figure, already formatted, with what it was `before` and a line that explains it."""

    label: str
    value: str
    before: str = ""
    note: str = ""


@dataclass(frozen=True)
class Example:
    """An image with the class that it is given, a `figure` such as the confidence in it, and any class it had `before`.

    `thumbnail` is a JPEG file's bytes, or None to show the name alone. `heatmap` is another, lit where the model
    found the class.
    """

    name: str
    label: str = ""
    figure: str = ""
    before: str | None = None
    thumbnail: bytes | None = None
    heatmap: bytes | None = None


@dataclass(frozen=True)
class Group:
    """Some images that belong together. If they are `folded`, a reader opens them by their title."""

    examples: Sequence[Example]
    title: str = ""
    note: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Gallery:
    """A section of images, with `key` as its id in the page. Without any image it is left out.

    Its groups stand under one another, or `beside` each other.
    """

    key: str
    title: str
    note: str
    groups: Sequence[Group]
    beside: bool = False


@dataclass(frozen=True)
class WorstClass:
    """The class to look at first, in the sense of `title`. Its `name` is None where none can be named."""

    title: str
    name: str | None
    note: str
    examples: Sequence[Example] = ()


@dataclass(frozen=True)
class Table:
    """A section of text in columns. The first row holds the headings. Past the `shown` rows, the rest are folded."""

    key: str
    title: str
    note: str
    rows: Sequence[Sequence[str]]
    shown: int | None = None


@dataclass(frozen=True)
class Chart:
    """Lines in one plot. `level` is drawn across it, and the points in `alarms` are marked."""

    title: str
    lines: Lines
    note: str = ""
    percent: bool = False
    level: float | None = None
    alarms: Sequence[tuple[float, float]] = ()


@dataclass(frozen=True)
class Charts:
    """A section of plots over the same x, of which the value `marked` gets a dashed line.

    If they are `dated`, x is a date as matplotlib numbers it.
    """

    title: str
    x_label: str
    charts: Sequence[Chart]
    note: str = ""
    marked: float | None = None
    dated: bool = False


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
class Content:
    """One page. A part that is left empty is left out, and a figure that cannot be known is `text.UNAVAILABLE`.

    The first screen, on a phone too, has the attributes down to `worst` and the first sentence of `advice`.
    `maps`, `shares`, `drift` and `confusions` hold one entry for each thing compared, under the name to show, such as
    "Before" and "After". The last entry is the result.

    Attributes:
        title: What kind of report this is.
        headline: The decision in a few words, in the colour of `tone`.
        summary: Why, in a sentence.
        subject: The names of the model and the data, by what they are.
        evidence: The one figure that says most.
        advice: What to do next, a sentence each and the most pressing first.
        sites: The figures of each camera or site, which follow the first screen.
        numbers: Further figures.
        remarks: Further paragraphs, such as doubts.
        classes: The class names, which all class indices refer to.
        shares: The share of each class, [classes].
        maps: The features in two dimensions.
        drift: Each image's drift, from 0 to 1, shown as a histogram.
        facts: How the run was made, for the foot of the page.
    """

    title: str
    headline: str
    summary: str = ""
    tone: "Tone" = "neutral"
    subject: Mapping[str, str] = field(default_factory=dict)
    evidence: Number | None = None
    worst: WorstClass | None = None
    advice: Sequence[str] = ()
    sites: Table | None = None
    numbers: Sequence[Number] = ()
    remarks: Sequence[str] = ()
    classes: Sequence[str] = ()
    galleries: Sequence[Gallery] = ()
    confusions: Mapping[str, "Confusion"] = field(default_factory=dict)
    curves: Charts | None = None
    tables: Sequence[Table] = ()
    shares: Mapping[str, ArrayLike] = field(default_factory=dict)
    maps: Mapping[str, FeatureMap] = field(default_factory=dict)
    drift: Mapping[str, ArrayLike] = field(default_factory=dict)
    facts: Mapping[str, object] = field(default_factory=dict)
