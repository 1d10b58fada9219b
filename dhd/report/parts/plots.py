"""The page's plots, as SVG files.

They hold numbers and fixed words only. Names are left to the HTML, where the browser has fonts for every script
and a dollar sign is not mathematics.
"""

import io
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import UTC

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from dhd.report.parts.colours import ALARM, GRID, INK, MUTED, OTHER_CLASSES, class_colours, series_colours
from dhd.report.parts.content import Chart, Charts, FeatureMap, Lines

_STYLE = {
    **{"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "dhd", "font.sans-serif": ["Arial", "DejaVu Sans"]},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False, "axes.edgecolor": MUTED},
    **{"axes.grid": True, "axes.grid.axis": "y", "axes.axisbelow": True, "grid.color": GRID},
    **{"axes.labelcolor": MUTED, "xtick.color": MUTED, "ytick.color": MUTED, "ytick.major.size": 0},
    "axes.formatter.useoffset": False,
}
_FEW_POINTS, _FEW_DAYS = 12, 7
_DRIFT_BINS = 10
_DOT_AREA = 14
# A share that moves by less than this is not stretched over the whole plot.
_NARROWEST_RANGE = 0.04


def plot_style() -> AbstractContextManager[None]:
    """The look of the functions below, whatever the user's own matplotlib settings are."""
    return style.context(["default", _STYLE])


def curves(chart: Chart, section: Charts) -> bytes:
    """One of a `section`'s plots."""
    axes = _lines(chart.lines, section)
    if chart.alarms:
        # Of the marks that would hide each other, one is drawn, so that a long history stays a small file.
        alarms = np.array(chart.alarms)
        alarms = alarms[np.unique(axes.transData.transform(alarms) // 2, axis=0, return_index=True)[1]]
        size = 7 if len(chart.alarms) <= _FEW_POINTS else 3.5
        axes.plot(*alarms.T, "o", markersize=size, color=ALARM, markeredgewidth=0)
    if chart.level is not None:
        axes.axhline(chart.level, color=INK, linestyle="--", linewidth=0.8)
        axes.set_ylim(0, 2.1 * chart.level)
    if chart.percent:
        low, high = axes.dataLim.intervaly
        if high - low < _NARROWEST_RANGE:
            bottom = min(max(low - _NARROWEST_RANGE / 2, min(low, 0)), 1 - _NARROWEST_RANGE)
            top = max(high, bottom + _NARROWEST_RANGE)
            axes.set_ylim(bottom - 0.002, top + 0.002)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _svg(axes)


def drift_histogram(drift: Mapping[str, ArrayLike]) -> bytes:
    """The share of the images in each tenth of the scale, with the even spread of familiar images."""
    axes, edges = _axes("drift"), np.linspace(0, 1, _DRIFT_BINS + 1)
    width = 0.8 / _DRIFT_BINS / len(drift)
    for place, (name, colour) in enumerate(series_colours(drift).items()):
        counts = np.histogram(np.clip(drift[name], 0, 1), edges)[0]
        lefts = edges[:-1] + 0.1 / _DRIFT_BINS + place * width
        axes.bar(lefts, counts / max(1, counts.sum()), width, align="edge", color=colour)
    axes.axhline(1 / _DRIFT_BINS, color=INK, linestyle="--", linewidth=0.8)
    axes.set_xlim(0, 1)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return _svg(axes)


def feature_map(layout: FeatureMap) -> bytes:
    """Target images as dots, and source images as diamonds."""
    axes = Figure(figsize=(4.4, 3.7)).add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    colours = class_colours(layout.classes)
    target, source = (
        [colours.get(label, OTHER_CLASSES) for label in labels.tolist()]
        for labels in (layout.predicted, layout.source_labels)
    )
    areas = _DOT_AREA * (1 if layout.counts is None else layout.counts)
    axes.scatter(layout.points[:, 0], layout.points[:, 1], c=target, s=areas, alpha=0.7, linewidths=0)
    x, y = layout.source_points.T
    axes.scatter(x, y, c=source, s=20, marker="D", edgecolors=INK, linewidths=0.7)
    return _svg(axes)


def _lines(lines: Lines, section: Charts) -> Axes:
    axes = _axes(section.x_label)
    for name, colour in series_colours(lines).items():
        x, y = np.reshape(lines[name], (-1, 2)).T
        axes.plot(x, y, color=colour, linewidth=1.8, marker="o" if len(x) <= _FEW_POINTS else None, markersize=4)
    if section.marked is not None:
        axes.axvline(section.marked, color=INK, linestyle="--", linewidth=0.8)
    if section.dated:
        first, last = axes.dataLim.intervalx
        axes.set_xticks(np.linspace(first, last, 3))
        axes.xaxis.set_major_formatter(DateFormatter("%Y-%m-%d" + "\n%H:%M" * bool(last - first < _FEW_DAYS), UTC))
        for label, side in zip(axes.get_xticklabels(), ("left", "center", "right"), strict=True):
            label.set(horizontalalignment=side)
    else:
        axes.update_datalim([(0, 0)], updatey=False)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.autoscale_view()
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:.4g}")
    return axes


def _axes(x_label: str) -> Axes:
    return Figure(figsize=(3.9, 2.4)).add_axes((0.145, 0.19, 0.81, 0.77), xlabel=x_label)


def _svg(axes: Axes) -> bytes:
    file, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(file, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return file.getvalue()
