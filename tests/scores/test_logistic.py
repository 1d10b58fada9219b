import pytest
import torch
from sklearn.linear_model import LogisticRegression

from dhd.scores.logistic import cross_fitted, fit_logistic


@pytest.mark.parametrize("classes", [2, 5])
def test_it_is_scikit_learns_with_balanced_classes(classes):
    torch.manual_seed(0)
    labels = torch.multinomial(torch.arange(1.0, classes + 1), 200, replacement=True)
    rows = (torch.randn(classes, 384)[labels] * 0.1 + torch.randn(200, 384)).double()
    rows = (rows - rows.mean(0)) / rows.std(0, correction=0)
    theirs = LogisticRegression(C=0.05, class_weight="balanced", tol=1e-8).fit(rows, labels).predict_proba(rows)
    ours = fit_logistic(rows, labels, classes)(rows).softmax(1)
    torch.testing.assert_close(ours, torch.from_numpy(theirs), atol=2e-3, rtol=0)


def test_cross_fitting_keeps_a_group_out_of_its_own_model():
    torch.manual_seed(0)
    rows, labels = torch.randn(60, 200).repeat(4, 1), (torch.arange(60) % 2).repeat(4)
    order = torch.randperm(240)

    def accuracy(groups):
        return (cross_fitted(rows[order], labels[order], 2, groups).argmax(1) == labels[order]).float().mean()

    assert accuracy(torch.arange(240)) > 0.95
    assert accuracy(order.argsort()[order % 60]) < 0.7
