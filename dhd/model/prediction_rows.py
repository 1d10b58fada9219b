"""Predictions that come a batch at a time, as rows. Imports no torch."""

import io
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from dhd.data import write_predictions
from dhd.model.predictions import Predictions


def csv_rows(made: Predictions, *, header: bool, probabilities: bool = False) -> bytes:
    """What `to_csv` would write, with or without the header."""
    text, shares = io.StringIO(newline=""), made.probabilities if probabilities else None
    columns = made.images, made.labels, made.confidence, made.drift
    write_predictions(text, *columns, shares, made.classes, made.review, header)
    return text.getvalue().encode(errors="surrogateescape")


def joined(batches: Sequence[Predictions]) -> Predictions:
    """One model's batches, one after another."""
    first = batches[0]
    columns = [field.name for field in fields(first) if isinstance(getattr(first, field.name), np.ndarray)]
    arrays: dict[str, Any] = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in columns}
    return replace(first, images=[name for batch in batches for name in batch.images], **arrays)


def records(made: Predictions, probabilities: bool) -> list[dict[str, Any]]:
    """The rows as JSON values, with any `probabilities` by class."""
    columns: dict[str, list[Any]] = {"image": made.images, "label": made.labels}
    columns |= {"confidence": made.confidence.tolist(), "drift": made.drift.tolist()}
    if made.review is not None:
        columns["review"] = made.review.tolist()
    if probabilities:
        columns["probabilities"] = [dict(zip(made.classes, row, strict=True)) for row in made.probabilities.tolist()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
