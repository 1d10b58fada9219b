import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch.nn.functional import one_hot

from dhd.source.distilling.correcting import corrected_labels, left_out_ridge


def test_the_left_out_fit_is_that_of_a_regression_without_the_row():
    torch.manual_seed(0)
    rows, values = torch.randn(12, 5, dtype=torch.float64), torch.rand(12, 3, dtype=torch.float64)
    centred, expected = (values - values.mean(0)).numpy(), []
    for row in range(12):
        fitted = Ridge(3.0, fit_intercept=False).fit(np.delete(rows.numpy(), row, 0), np.delete(centred, row, 0))
        expected.append(fitted.predict(rows[row : row + 1].numpy())[0] + values.mean(0).numpy())
    np.testing.assert_allclose(left_out_ridge(rows, values), expected, atol=1e-6)


def test_wrong_labels_in_clear_clusters_are_mended():
    torch.manual_seed(0)
    truth = torch.arange(400) % 5
    embeddings = torch.randn(5, 64)[truth] + torch.randn(400, 64)
    given = torch.where(torch.rand(400) < 0.25, (truth + 1) % 5, truth)
    assert (
        corrected_labels(embeddings, torch.ones(64), one_hot(given).float()).argmax(1) == truth
    ).float().mean() > 0.98


def test_right_labels_that_cut_across_the_clusters_stay():
    torch.manual_seed(0)
    truth, embeddings = torch.randint(2, (400,)), torch.randn(5, 64)[torch.arange(400) % 5] + torch.randn(400, 64)
    embeddings[:, 0] += 2 * truth
    assert (
        corrected_labels(embeddings, torch.ones(64), one_hot(truth).float()).argmax(1) == truth
    ).float().mean() > 0.9
