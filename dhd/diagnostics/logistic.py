"""Logistic regression on standardised embeddings, which a few hundred images fit better than any network."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

# scikit-learn's 1 / C for each unit of the rows' total variance: C is 0.05 for 384 standardised entries.
_PENALTY = 20 / 384
_ITERATIONS, _FOLDS = 60, 5


class Logistic(NamedTuple):
    """Call it with rows for their logits."""

    slopes: Tensor
    bias: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return rows @ self.slopes.to(rows.device) + self.bias.to(rows.device)


@torch.no_grad()
def fit_logistic(rows: Tensor, labels: Tensor, classes: int) -> Logistic:
    """By L-BFGS, with every class counting alike."""
    wanted = one_hot(labels, classes).to(rows)
    weights = (1 / (classes * labels.bincount(minlength=classes)))[labels, None]
    # Two classes have one free direction, and not two.
    penalty = _PENALTY * float(rows.var(0, correction=0).sum()) / len(labels) * (2 if classes == 2 else 1)
    model = Logistic(rows.new_zeros(rows.shape[1], classes), rows.new_zeros(classes))

    def loss() -> Tensor:
        logs = model(rows).log_softmax(1)
        errors = weights * (logs.exp() - wanted)
        model.slopes.grad, model.bias.grad = rows.T @ errors + penalty * model.slopes, errors.sum(0)
        return penalty * model.slopes.square().sum() / 2 - (weights * wanted * logs).sum()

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
