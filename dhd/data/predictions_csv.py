"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TextIO

# A plain negative number, such as the class -1, is no formula.
_FORMULA = re.compile(r"(?!-\d+\Z)(\s*[=+\-@]|[\t\r\n])")


def write_predictions(
    stream: TextIO,
    names: Iterable[str],
    labels: Iterable[str],
    confidence: Iterable[float],
    drift: Iterable[float],
    probabilities: Iterable[Iterable[float]] | None = None,
    classes: Sequence[str] | None = None,
) -> None:
    """Write the columns image, label, confidence and drift, then `p_<class>` for any `probabilities`.

    Open `stream` with `newline=""`. Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    header = ["image", "label", "confidence", "drift"]
    if probabilities is not None:
        if classes is None:
            raise ValueError("`probabilities` needs `classes`, which name its columns.")
        header += [f"p_{name}" for name in classes]
    writer = csv.writer(stream)
    writer.writerow(header)
    rows = zip(names, labels, confidence, drift, strict=True)
    shares = repeat(()) if probabilities is None else probabilities
    for (name, label, *scores), share in zip(rows, shares, strict=probabilities is not None):
        numbers = [f"{float(value):.6g}" for value in (*scores, *share)]
        writer.writerow([as_text(name), as_text(label), *numbers])


def as_text(cell: str) -> str:
    """The cell, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`, so that a predictions file with corrected labels can be read as a table."""
    return cell[1:] if cell == as_text(cell[1:]) else cell
