"""The opinion's steps against plain float64, in which each image is really left out."""

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from scipy.special import softmax

from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.correcting import Labels, corrected
from dhd.opinion.settling import settle

COUNT, CLASSES = 14, 3
CONSTANTS = Constants(
    neighbours=3, smoothing=0.4, centres=3.0, regression=2.0, few=2.0, rounds=1, first_bias=0.3, crowd=0.7, slack=0.05,
    guess=0.3, firmness=2.0, common=0.2, noise=0.15, sharpness=4.0,
)  # fmt: skip


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


@pytest.fixture(params=[5, 30], ids=["narrow", "wider than the images are many"])
def points(request):
    return unit(np.random.default_rng(request.param).normal(size=(COUNT, request.param)))


def company_of(points):
    return Company(tensor(points), torch.ones(COUNT, 1), CONSTANTS)


def left_out_ridge(points, values):
    others = ((np.delete(points, at, 0), np.delete(values, at, 0)) for at in range(COUNT))
    slopes = (np.linalg.solve(x.T @ x + np.eye(points.shape[1]), x.T @ y) for x, y in others)
    return np.stack([point @ slope for point, slope in zip(points, slopes, strict=True)])


def left_out_centres(points, classes):
    white = unit(points @ np.linalg.inv(sqrtm(points.T @ points + np.eye(points.shape[1]))))
    nearest = np.argsort(-white @ white.T, 1)[:, 1:4]
    mutual = [[other for other in nearest[at] if at in nearest[other]] for at in range(COUNT)]
    moved = unit(white + 0.4 * np.stack([white[some].sum(0) / 3 for some in mutual]))
    sums = (np.delete(moved, at, 0).T @ np.delete(classes, at, 0) for at in range(COUNT))
    return np.stack([point @ one / np.sqrt((one**2).sum(0) + 1) for point, one in zip(moved, sums, strict=True)])


def test_the_regression_is_that_of_all_the_other_images(points):
    values = np.random.default_rng(0).normal(size=(COUNT, CLASSES))
    found = company_of(points).regression(tensor(values))
    np.testing.assert_allclose(found, left_out_ridge(points, values), atol=1e-5)


@pytest.mark.parametrize("shares", [None, np.array([0.7, 0.2, 0.1])], ids=["without shares", "with them"])
def test_one_round_of_settling(points, shares):
    scores, spare = np.random.default_rng(1).normal(size=(COUNT, CLASSES)), 1 / COUNT

    def leaning(evidence, biases):
        for _ in range(3 * (shares is not None)):
            biases = biases + wanted - np.log(softmax(evidence + biases, 1).mean(0) + spare / CLASSES)
            biases = np.sign(biases) * np.maximum(np.abs(biases) - 0.05, 0)
        return softmax(evidence + biases, 1), biases

    wanted = 0 if shares is None else np.log(shares + spare / CLASSES)
    first, biases = leaning(scores - 0.3 * scores.mean(0), wanted)
    mean = first.mean(0)
    sizes = first.sum(0)
    bias = np.average(first.T @ scores / sizes[:, None], 0, sizes / (sizes + 1))
    said = 3 * left_out_centres(points, first) + 0.7 * np.log(mean + spare) - bias
    said += 2 * (mean + left_out_ridge(points, first - mean))
    others = np.array([np.delete(first, at, 0)[:, scores[at].argmax()].sum() for at in range(COUNT)])
    evidence = scores + said * (others / (others + 2))[:, None]
    found = settle(tensor(scores), company_of(points), CONSTANTS, None if shares is None else tensor(shares))
    np.testing.assert_allclose(found, leaning(evidence, biases)[0], atol=1e-5)


def test_the_gaussian_process(points):
    """The labels have a class that the guesses lack."""
    guesses = np.random.default_rng(2).dirichlet(np.ones(CLASSES), (2, COUNT))
    places, labels = np.array([1, 4, 5, 9, 12, 13]), np.array([0, 3, 1, 1, 2, 0])
    centred, wanted = np.pad(guesses, [(0, 0), (0, 0), (0, 1)]) - 1 / 4, np.eye(4)[labels] - 1 / 4
    kernel = points @ points.T + 0.2
    among = kernel[np.ix_(places, places)]
    noisy = among + 0.15 * np.eye(6)

    # Least squares on whitened rows, with two more rows that draw each weight towards 0.3.
    white = np.linalg.inv(sqrtm(noisy))
    rows = np.vstack([np.stack([(white @ one[places]).ravel() for one in centred], 1), np.sqrt(2) * np.eye(2)])
    weights = np.linalg.lstsq(rows, np.r_[(white @ wanted).ravel(), [np.sqrt(2) * 0.3] * 2])[0].clip(min=0)
    mean = weights[0] * centred[0] + weights[1] * centred[1]

    surprise, noises = wanted - mean[places], []
    for at, label in enumerate(labels):
        rest = np.delete(np.arange(6), at)
        unseen = mean[places[at]] + among[at, rest] @ np.linalg.solve(noisy[np.ix_(rest, rest)], surprise[rest])
        noises.append(
            0.15 + ((unseen.max() - unseen[label]) * np.sum(labels[rest] == label) / np.sum(labels == label)) ** 2
        )
    expected = 4 * (mean + kernel[:, places] @ np.linalg.solve(among + np.diag(noises), surprise))

    given = Labels(torch.tensor(places), torch.tensor(labels), 4)
    found = corrected(tensor(guesses), tensor(points), given, CONSTANTS)
    np.testing.assert_allclose(found, expected, atol=1e-4)
