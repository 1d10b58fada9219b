"""The demo's result as one picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from dhd.files import replacing

_SHOWN = 20
_RIGHT, _WRONG = "#1a7f37", "#cf222e"


def draw_demo(
    path: Path, source: np.ndarray, target: np.ndarray, truth: np.ndarray, before: np.ndarray, after: np.ndarray
) -> None:
    """The first source images, and the first target images with their predicted digits `before` and `after`."""
    figure = Figure(figsize=(10, 2), dpi=110, layout="constrained")
    axes = figure.subplots(4, _SHOWN + 1, width_ratios=[5] + [1] * _SHOWN, height_ratios=[2, 2, 1, 1])
    for axis in axes.flat:
        axis.set_axis_off()
    scores = [f"{name}: {np.mean(rows == truth):.1%} right" for name, rows in (("Before", before), ("After", after))]
    for axis, title in zip(
        axes[:, 0], ["Trained on fonts", "Adapted to handwriting,\nwithout labels", *scores], strict=True
    ):
        axis.text(0, 0.5, title, va="center", fontsize=11)
    for column, index in enumerate(range(_SHOWN), start=1):
        axes[0, column].imshow(source[index], cmap="gray_r")
        axes[1, column].imshow(target[index], cmap="gray_r")
        for axis, digit in ((axes[2, column], before[index]), (axes[3, column], after[index])):
            right = digit == truth[index]
            style = {"color": _RIGHT if right else _WRONG, "fontsize": 13, "weight": "normal" if right else "bold"}
            axis.text(0.5, 0.5, f"{digit}" if right else f"{digit}✗", ha="center", va="center", **style)
    with replacing(path) as draft:
        figure.savefig(draft)
