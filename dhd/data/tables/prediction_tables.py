"""Any model's predictions as a table: labels, the best few with their scores, or a column for each class."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dhd.data.images.labels import NoLabelsError, label_names, natural_order
from dhd.data.tables.cells import as_number, from_text
from dhd.data.tables.columns import Table
from dhd.data.tables.listings import Listing
from dhd.data.tables.names import ID_NAMES, LABEL_NAMES, named, words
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
_RANK_WORDS = "top", "rank", "k"
_LABEL_STEMS = *_PREDICTION_NAMES, *LABEL_NAMES, "name", "", "index", "idx"
_SCORE_STEMS = *_CONFIDENCE_NAMES, "probs", "scores", "p"
_HOLDS_A_SCORE = re.compile(r"(?<![\w.])\d+([.,]\d+|e-\d+)(?![.\d])|\A\[.*\d.*\]\Z")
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
    if table and label_column is None:
        if ranks := _ranks(table):
            labels = [_labels(listing, table.header[column]) for column in ranks]
            return _from_the_top(listing, labels, list(ranks.values()))
        # Zeros and ones beside a column of predictions are the truth, which must not teach.
        if (predicted := _by_class(table)) and not (
            named(table.header, _PREDICTION_NAMES) and np.isin(predicted.probabilities, (0, 1)).all()
        ):
            return predicted
    chosen = _labels(listing, label_column)
    found = named(table.header, _CONFIDENCE_NAMES) if table else []
    scores = [column for column in found if table and not np.isnan(_numbers(table, column)).all()][:1]
    if not scores and 2 * len(numeric := list(filter(_HOLDS_A_SCORE.search, chosen))) > len(list(filter(None, chosen))):
        raise DhdError(
            f"{listing.path}: its labels, such as {numeric[0][:60]!r}, look like scores. Give a column of "
            "probabilities for each class, such as p_cat and p_dog, or a class's name and a column of confidence."
        )
    return _from_the_top(listing, [chosen], scores)


def _from_the_top(listing: Listing, labels: list[list[str]], scores: list[int]) -> Predicted:
    """From the `labels` of each rank, and any columns of their `scores`. The other classes share what is left."""
    ranked = np.array(labels).T
    classes = sorted(set(map(str, ranked.flat)) - {""}, key=natural_order)
    if len(classes) < 2:
        raise DhdError(f"{listing.path}: predicts only {classes[0]!r}, and a classifier needs at least two classes.")
    values = (ranked != "").astype(float)
    if (table := listing.table) and scores:
        values = _probabilities(table, scores, needed=ranked != "") * values
        values = (values / 100 if (values > 1.001).any() else values).clip(max=1)
    if len(scores) == 1:
        # Of two classes, the one that is predicted cannot have under a half. So such a number is the other's.
        values = np.maximum(values, 1 - values if len(classes) == 2 else _LEAST_LEAD / len(classes))
    listed, shares = np.zeros((2, len(ranked), len(classes)))
    for rank, value in zip(ranked.T, values.T, strict=True):
        listed += (chosen := rank[:, None] == np.array(classes))
        shares += chosen * value[:, None]
    rest = (1 - shares.sum(1)).clip(min=0) / (listed == 0).sum(1).clip(min=1)
    shares = np.where(listed, shares, np.minimum(rest, shares.max(1))[:, None])
    return Predicted(classes, shares.astype(np.float32))


def _ranks(table: Table) -> dict[int, int]:
    """Each column of labels such as `label_0` or `top1`, with that of its scores such as `prob_0` or `top1_score`."""
    labels: dict[int, int] = {}
    scores: dict[int, int] = {}
    stems = [
        "".join(word for word in words(name) if word.isalpha() and word not in _RANK_WORDS) for name in table.header
    ]
    for kind, wanted in (labels, _LABEL_STEMS), (scores, _SCORE_STEMS):
        for column in named(stems, wanted):
            if len(digits := re.findall(r"\d+", name := table.header[column])) == 1 and not name.isdecimal():
                kind.setdefault(int(digits[0]), column)
    ranks = {labels[rank]: scores[rank] for rank in sorted(labels) if rank in scores}
    if min(labels, default=0) == 2 and ranks:  # The first has no number.
        first = named(table.header, (*_PREDICTION_NAMES, *LABEL_NAMES)), named(table.header, _CONFIDENCE_NAMES)
        ranks = dict([*zip(*first, strict=False)][:1]) | ranks
    # The truth as zeros and ones, beside a probability for each class, has such columns too.
    ticks = all(np.isin(_numbers(table, column), (0, 1)).all() for column in ranks)
    rising = len(ranks) > 1 and (np.diff([_numbers(table, column) for column in ranks.values()], axis=0) > 0).any()
    return {} if ticks and rising else ranks


def _labels(listing: Listing, label_column: str | None) -> list[str]:
    """A column such as `prediction` comes before `label`, which then holds the truth and must not teach."""
    table = listing.table
    if table and ((found := named(table.header, _PREDICTION_NAMES)) or label_column):
        column = label_column or table.header[found[0]]
        listing = replace(listing, read_labels=lambda: table.labels(column))
    try:
        labels = listing.labels(partly=True)
    except NoLabelsError as error:
        advice = "A teacher's table needs labels, or a column for each class with probabilities that add up to 1."
        raise DhdError(f"{error} {advice}") from None
    return [label and label_names([label], str(listing.path))[0] for label in labels]


def _by_class(table: Table) -> Predicted | None:
    """From columns such as `p_cat`, or else from those that add up."""
    header = {column: from_text(name) for column, name in enumerate(table.header) if column != table.image}
    names = {column: found[1] for column, name in header.items() if (found := _PREFIX.fullmatch(name))}
    if len(names) < 2:
        names = {column: header[column] for column in _adding_up(table)}
    if not names:
        return None
    sums = _probabilities(table, list(names)).sum(1, keepdims=True)
    # A cell may be empty only where the others leave nothing for it, or the row has no prediction.
    values = _probabilities(table, list(names), needed=(sums > 0) & (abs(sums - 1) > _ROUNDING) & (abs(sums - 100) > 1))
    classes = label_names(names.values(), str(table.path))
    if twice := next((name for name in classes if classes.count(name) > 1), None):
        raise DhdError(f"{table.path}: has two columns for the class {twice!r}.")
    return Predicted(classes, (values / np.where(sums > 0, sums, 1)).astype(np.float32))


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
        try:
            return as_number(cell) if cell.strip() else np.nan
        except ValueError:
            return -np.inf

    return np.array([number(row.cell(column)) for row in table.rows])


def _probabilities(table: Table, columns: list[int], needed: np.ndarray | bool = False) -> np.ndarray:
    """[rows, columns]. An empty cell is 0, unless it is `needed`."""
    values = np.stack([_numbers(table, column) for column in columns], 1)
    for row, place in np.argwhere((values < 0) | (values > 100) | (np.isnan(values) & needed)):
        where, column = table.rows[row], columns[place]
        raise DhdError(
            f"{table.path}, {where.where}: {table.header[column]} is {where.cell(column)[:60]!r}, which is no "
            "probability. Give numbers from 0 to 1, or percentages, and take the softmax of any logits."
        )
    return np.nan_to_num(values)
