"""Logistic regression on standardised embeddings, which a few hundred images fit better than any network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

# scikit-learn's 1 / C for each unit of the rows' total variance: C is 0.05 for 384 standardised entries.
_PENALTY = 20 / 384
_ITERATIONS, _FOLDS, _AT_ONCE = 60, 5, 4096


class Logistic(NamedTuple):
    """Call it with rows for their logits."""

    slopes: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return rows @ self.slopes.to(rows.device) + self.bias.to(rows.device)


@torch.no_grad()
def fit_logistic(rows: Tensor, labels: Tensor, classes: int) -> Logistic:
    """By L-BFGS, with every class counting alike."""
    weights = (1 / (classes * labels.bincount(minlength=classes)))[labels, None]
    # Two classes have one free direction, and not two.
    penalty = _PENALTY * float(rows.var(0, correction=0).sum()) / len(labels) * (2 if classes == 2 else 1)
    model = Logistic(rows.new_zeros(rows.shape[1], classes), rows.new_zeros(classes))

    def loss() -> Tensor:
        total = penalty * model.slopes.square().sum() / 2
        model.slopes.grad, model.bias.grad = penalty * model.slopes, torch.zeros_like(model.bias)
        for some, wanted, weight in zip(*(part.split(_AT_ONCE) for part in (rows, labels, weights)), strict=True):
            logs = model(some).log_softmax(1)
            errors = weight * (logs.exp() - one_hot(wanted, classes))
            model.slopes.grad += some.T @ errors
            model.bias.grad += errors.sum(0)
            total -= (weight * logs.gather(1, wanted[:, None])).sum()
        return total

    torch.optim.LBFGS(model, max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe").step(loss)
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
