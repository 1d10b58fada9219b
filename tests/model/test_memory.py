import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.model.memory import first_of_each_class
from dhd.model.profile import ClassStatistics


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.integers(0, 3), max_size=30), st.lists(st.integers(0, 5), min_size=4, max_size=4))
def test_the_first_of_each_class(labels, counts):
    expected = [labels[:index].count(label) < counts[label] for index, label in enumerate(labels)]
    assert first_of_each_class(torch.tensor(labels, dtype=torch.long), torch.tensor(counts)).tolist() == expected


def test_imagined_embeddings_follow_their_classes_and_skip_an_empty_one():
    torch.manual_seed(0)
    labels = 2 * (torch.arange(4000) % 2)
    embeddings = 5 * labels[:, None] + (1 + labels[:, None]) * torch.randn(4000, 3)
    imagined, classes = ClassStatistics.measure(embeddings, labels, 3).sample(8000)
    assert set(classes.tolist()) == {0, 2}
    for label in (0, 2):
        rows = imagined[classes == label]
        np.testing.assert_allclose(rows.mean(0), 5 * label, atol=0.25)
        np.testing.assert_allclose(rows.std(0), 1 + label, rtol=0.07)


def test_a_class_with_no_example_moves_with_the_others():
    rows, labels = torch.arange(12.0).view(6, 2), torch.arange(6) // 2
    before = ClassStatistics.measure(rows, labels, 3)
    after = before.measured_again(rows[:4] + 5, labels[:4])
    assert torch.equal(after.mean, before.mean + 5)
    assert after.counts.tolist() == [2, 2, 2]
