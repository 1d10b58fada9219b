import math

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from dhd.scores.bnm import bnm
from dhd.scores.im_score import im_score
from dhd.scores.snd import snd


@pytest.mark.parametrize(("rows", "classes", "scale"), [(7, 3, 1), (40, 10, 5), (3, 31, 200)])
def test_scores_follow_their_formulas(rows, classes, scale):
    p = softmax(scale * np.random.default_rng(rows).normal(size=(rows, classes)), axis=1)
    unit = p / np.linalg.norm(p, axis=1, keepdims=True)
    density = np.mean([entropy(softmax(np.delete(unit @ unit[i], i) / 0.05)) for i in range(rows)])
    given = torch.tensor(p, dtype=torch.float32)
    assert snd(given) == pytest.approx(density, abs=1e-4)
    assert bnm(given) == pytest.approx(np.linalg.norm(p, "nuc") / rows, abs=1e-5)
    assert im_score(given) == pytest.approx(entropy(p.mean(0)) - entropy(p, axis=1).mean(), abs=1e-5)


def test_certain_balanced_predictions_and_a_collapse():
    balanced, collapsed = torch.eye(4).repeat(5, 1), torch.eye(4)[[0] * 20]
    assert (im_score(balanced), im_score(collapsed)) == pytest.approx((math.log(4), 0))
    assert (bnm(balanced), bnm(collapsed)) == pytest.approx((4 * 5**0.5 / 20, 20**0.5 / 20))
    assert (snd(balanced), snd(collapsed)) == pytest.approx((math.log(4), math.log(19)), abs=1e-4)
    assert snd(balanced[:1]) == 0
