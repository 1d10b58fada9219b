import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, precision_score

from dhd.scores.online import Curve, Tally


def test_a_curve_stays_short_over_5000_batches_and_keeps_exact_means():
    random, curve = np.random.default_rng(0), Curve()
    batches = [random.random(size) for size in random.integers(1, 200, 5000)]
    values, end = np.concatenate(batches), 0
    for batch in batches:
        curve.add(end := end + len(batch), batch.mean(), len(batch))
        assert len(curve.stretches) <= 256
    ends, means = zip(*curve.points(), strict=True)
    assert len(ends) >= 128
    np.testing.assert_allclose(means, [part.mean() for part in np.split(values, ends[:-1])])
    np.testing.assert_allclose([mean for _, mean in curve.running()], [values[:end].mean() for end in ends])


def test_the_scores_against_scikit_learn():
    random, tally = np.random.default_rng(0), Tally(list("abcd"))
    probabilities, (labels, unadapted) = random.dirichlet([1] * 4, 300), random.integers(0, 4, (2, 300))
    predicted = probabilities.argmax(1)
    tally.note(probabilities[:5], np.zeros(5), {})
    assert tally.scores() is None
    for part in np.array_split(np.arange(300), 7):
        tally.note(probabilities[part], np.zeros(len(part)), {"task": 1.0})
        tally.score(labels[part], predicted[part], unadapted[part])
    scores = tally.scores()
    np.testing.assert_array_equal(tally.confusion, confusion_matrix(labels, predicted))
    assert (tally.images, scores.n) == (305, 300)
    assert scores.online_accuracy == pytest.approx((labels == predicted).mean())
    assert scores.unadapted_accuracy == pytest.approx((labels == unadapted).mean())
    assert scores.mean_class_accuracy == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert [one.precision for one in scores.per_class.values()] == pytest.approx(
        precision_score(labels, predicted, average=None)
    )
