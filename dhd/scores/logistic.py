"""Logistic regression on standardised embeddings, which a few hundred images fit better than any network."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

# 1 / C for each unit of the rows' total variance: C is 0.05 for 384 standardised entries.
_PENALTY = 20 / 384
_ITERATIONS, _FOLDS = 60, 5
_NEVER_SEEN = -10.0


class Logistic(NamedTuple):
    """Call it with rows for their logits."""

    slopes: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return rows @ self.slopes.to(rows.device) + self.bias.to(rows.device)


def fit_logistic(rows: Tensor, labels: Tensor, classes: int) -> Logistic:
    """With every class counting alike. One that has no row never wins."""
    from sklearn.linear_model import LogisticRegression

    model, seen = (
        Logistic(rows.new_zeros(rows.shape[1], classes), rows.new_full([classes], _NEVER_SEEN)),
        labels.unique(),
    )
    model.bias[seen] = 0
    if len(seen) > 1:
        strength = 1 / (_PENALTY * float(rows.var(0, correction=0).sum()) + 1e-12)
        regression = LogisticRegression(C=strength, class_weight="balanced", max_iter=_ITERATIONS)
        with warnings.catch_warnings(action="ignore"):  # That it stopped before its last digits had settled.
            regression.fit(rows.numpy(), labels.numpy())
        # Two classes get one logit, which is split between them.
        halves = torch.tensor([-0.5, 0.5]) if len(seen) == 2 else 1
        model.slopes[:, seen] = torch.from_numpy(regression.coef_.T).to(rows) * halves
        model.bias[seen] = torch.from_numpy(regression.intercept_).to(rows) * halves
    return model


def cross_fitted(rows: Tensor, labels: Tensor, classes: int, groups: Tensor) -> Tensor:
    """Each shuffled row's logits from a model that saw nothing of its group, which is named by one of its rows."""
    folds = torch.empty_like(labels)
    folds[labels.argsort(stable=True)] = torch.arange(len(labels)) % _FOLDS
    folds, logits = folds[groups], rows.new_zeros(len(labels), classes)
    for held in (folds == fold for fold in folds.unique()):
        if not held.all():
            logits[held] = fit_logistic(rows[~held], labels[~held], classes)(rows[held])
    return logits
