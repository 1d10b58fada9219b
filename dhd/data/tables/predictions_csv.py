"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TextIO

from dhd.data.tables.cells import as_text


def write_predictions(
    stream: TextIO,
    names: Iterable[str],
    labels: Iterable[str],
    confidence: Iterable[float],
    drift: Iterable[float],
    probabilities: Iterable[Iterable[float]] | None = None,
    classes: Sequence[str] | None = None,
    review: Iterable[bool] | None = None,
    header: bool = True,
) -> None:
    """Write the columns image, label, confidence, drift and any `review`, then `p_<class>` for any `probabilities`.

    Open `stream` with `newline=""`. Names and labels are written by `as_text`, and NaN as an empty cell.
    """
    columns = ["image", "label", "confidence", "drift", *["review"] * (review is not None)]
    if probabilities is not None:
        if classes is None:
            raise ValueError("`probabilities` needs `classes`, which name its columns.")
        columns += [as_text(f"p_{name}") for name in classes]
    writer = csv.writer(stream)
    if header:
        writer.writerow(columns)
    rows = zip(names, labels, confidence, drift, strict=True)
    shares = repeat(()) if probabilities is None else probabilities
    flags = repeat(()) if review is None else (("true" if flag else "false",) for flag in review)
    for (name, label, *scores), share in zip(rows, shares, strict=probabilities is not None):
        writer.writerow([as_text(name), as_text(label), *_numbers(scores), *next(flags), *_numbers(share)])


def _numbers(values: Iterable[float]) -> list[str]:
    return ["" if math.isnan(value) else f"{float(value):.6g}" for value in values]
