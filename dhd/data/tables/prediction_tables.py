"""Any model's predictions as a table: labels, labels with a confidence, or a column of probabilities for each class."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dhd.data.images.labels import NoLabelsError, label_names, natural_order
from dhd.data.tables.cells import from_text
from dhd.data.tables.columns import Table
from dhd.data.tables.listings import Listing
from dhd.data.tables.names import ID_NAMES, LABEL_NAMES, named
from dhd.errors import DhdError

_CONFIDENCE_NAMES = "confidence", "conf", "probability", "prob", "proba", "score"
_PREDICTION_NAMES = (
    *("prediction", "predicted", "pred", "predictedlabel", "predictedclass", "predlabel", "predclass"),
    *("predictions", "preds", "ypred", "labelpred", "top1"),
)
# The numbers that lie beside probabilities. pandas writes its index under no name.
_NO_CLASS = *_CONFIDENCE_NAMES, *_PREDICTION_NAMES, "width", "height", "index", "unnamed0", ""
_UNLIKELY_CLASS = *LABEL_NAMES, *ID_NAMES, "drift", "review"
_PREFIX = re.compile(r"(?:p|probs?|proba|probability|score|conf|confidence)[_ :.](.+)", re.IGNORECASE | re.DOTALL)
# How far from 1 the sum of a row's rounded probabilities may lie.
_ROUNDING = 0.1
# A label is never taken for less likely than another class, whatever its confidence.
_LEAST_LEAD = 1.1


class Predicted(NamedTuple):
    """`probabilities` [entries, classes]. An entry with no prediction has zeros."""

    classes: list[str]
    probabilities: np.ndarray


def read_predictions(listing: Listing, label_column: str | None) -> Predicted:
    """The probabilities if there are any, unless the user has named a `label_column`."""
    table = listing.table
    if table and label_column is None and (predicted := _by_class(table)):
        # Zeros and ones beside a column of predictions are the truth, which must not teach.
        is_truth = named(table.header, _PREDICTION_NAMES) and np.isin(predicted.probabilities, (0, 1)).all()
        if not is_truth:
            return predicted
    labels = _labels(listing, label_column)
    classes = sorted(set(labels) - {""}, key=natural_order)
    if len(classes) < 2:
        raise DhdError(f"{listing.path}: predicts only {classes[0]!r}, and a classifier needs at least two classes.")
    chosen = np.array(labels)[:, None] == np.array(classes)
    confidence = _confidence(table, len(classes))[:, None] if table else 1.0
    shares = np.where(chosen, confidence, (1 - confidence) / (len(classes) - 1))
    return Predicted(classes, (shares * chosen.any(1, keepdims=True)).astype(np.float32))


def _labels(listing: Listing, label_column: str | None) -> list[str]:
    """A column such as `prediction` comes before `label`, which then holds the truth and must not teach."""
    table = listing.table
    if table and label_column is None and (found := named(table.header, _PREDICTION_NAMES)):
        column = table.header[found[0]]
        listing = replace(listing, read_labels=lambda: table.labels(column))
    try:
        labels = listing.labels(partly=True)
    except NoLabelsError as error:
        advice = "A teacher's table needs labels, or a column for each class with probabilities that add up to 1."
        raise DhdError(f"{error} {advice}") from None
    return [label and label_names([label], str(listing.path))[0] for label in labels]


def _confidence(table: Table, classes: int) -> np.ndarray:
    """Each row's, from 0 to 1. It is 1 where none is given."""
    if not (found := named(table.header, _CONFIDENCE_NAMES)):
        return np.ones(len(table.rows))
    values = _numbers(table, found[0])
    _check_range(table, found[:1], values[:, None])
    values = np.nan_to_num(values / 100 if (values > 1.001).any() else values, nan=1).clip(max=1)
    # Of two classes, the one that is predicted cannot have under a half. So such a number is the other's.
    return np.maximum(values, 1 - values if classes == 2 else _LEAST_LEAD / classes)


def _by_class(table: Table) -> Predicted | None:
    """From columns such as `p_cat`, or else from those that add up."""
    header = {column: from_text(name) for column, name in enumerate(table.header) if column != table.image}
    names = {column: found[1] for column, name in header.items() if (found := _PREFIX.fullmatch(name))}
    if len(names) < 2:
        names = {column: header[column] for column in _adding_up(table)}
    if not names:
        return None
    values = np.stack([_numbers(table, column) for column in names], 1)
    _check_range(table, list(names), values)
    classes, sums = label_names(names.values(), str(table.path)), np.nansum(values, 1, keepdims=True)
    if twice := next((name for name in classes if classes.count(name) > 1), None):
        raise DhdError(f"{table.path}: has two columns for the class {twice!r}.")
    return Predicted(classes, (np.nan_to_num(values) / np.where(sums > 0, sums, 1)).astype(np.float32))


def _adding_up(table: Table) -> list[int]:
    """The columns of numbers that add up to 1 or to 100, if there are any."""
    numbers = {column: _numbers(table, column) for column in range(len(table.header)) if column != table.image}
    never, unlikely = named(table.header, _NO_CLASS), named(table.header, _UNLIKELY_CLASS)
    every = [column for column, cells in numbers.items() if column not in never and np.isfinite(cells).any()]

    def miss(columns: list[int], typical: Callable[[np.ndarray], float]) -> float:
        sums = np.nansum([numbers[column] for column in columns], 0)
        return min(typical(abs(sums / whole - 1)) for whole in (1, 100)) if len(columns) > 1 else np.inf

    likely = [column for column in every if column not in unlikely]
    # A class may be called "target" too, but only if every row bears that out.
    if miss(every, np.max) < min(_ROUNDING, miss(likely, np.max)):
        return every
    return likely if miss(likely, np.median) < _ROUNDING else []


def _numbers(table: Table, column: int) -> np.ndarray:
    """NaN for an empty cell, and minus infinity for one that holds no number."""

    def number(cell: str) -> float:
        text = from_text(cell).replace(",", ".")
        try:
            return float(text[:-1]) / 100 if text.endswith("%") else float(text or "nan")
        except ValueError:
            return -np.inf

    return np.array([number(row.cell(column)) for row in table.rows])


def _check_range(table: Table, columns: list[int], values: np.ndarray) -> None:
    for row, place in np.argwhere((values < 0) | (values > 100)):
        where, column = table.rows[row], columns[place]
        raise DhdError(
            f"{table.path}, {where.where}: {table.header[column]} is {where.cell(column)[:60]!r}, which is no "
            "probability. Give numbers from 0 to 1, or percentages, and take the softmax of any logits."
        )
