import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dhd.data import open_labelled
from dhd.data.images.labels import NoLabelsError
from dhd.errors import DhdError


def labelled(labels):
    return open_labelled((np.zeros((len(labels), 5, 5), np.uint8), labels))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 1000), min_size=1), st.sampled_from(["", "grade ", "²"]))
def test_classes_are_in_numeric_order(numbers, prefix):
    data = labelled([f"{prefix}{number}" for number in numbers])
    assert data.classes == [f"{prefix}{number}" for number in sorted(set(numbers))]


def test_indices_match_by_name():
    indices = labelled([0, 2, 0]).indices(["2", "1", "0"])
    np.testing.assert_array_equal(indices, np.array([2, 0, 2], np.int64), strict=True)


def test_unknown_classes_come_with_the_nearest_known_one():
    with pytest.raises(DhdError, match=r"the array .* 'Back Pack' \(nearest: 'back_pack'\)\."):
        labelled(["bike", "Back Pack"]).indices(["bike", "back_pack"])
    with pytest.raises(DhdError, match="and 95 more"):
        labelled(range(100)).indices(["cat", "dog"])


def test_no_labels_are_told_from_faulty_ones(tmp_path):
    images = np.zeros((2, 5, 5), np.uint8)
    np.savez(tmp_path / "none.npz", images=images)
    np.savez(tmp_path / "short.npz", images=images, labels=[1])
    (tmp_path / "set/cat").mkdir(parents=True)
    for name in "set/cat/a.png", "set/b.png":
        Image.fromarray(images[0]).save(tmp_path / name)
    (tmp_path / "none.txt").write_text("set/cat/a.png\nset/b.png")
    (tmp_path / "short.txt").write_text("set/cat/a.png cat\nset/b.png")
    unlabelled = [images, list(images), *(tmp_path / name for name in ("none.npz", "none.txt", "set/cat"))]
    faulty = [[(images[0], 1), images[1], images[1]], *(tmp_path / name for name in ("short.npz", "short.txt", "set"))]
    for kind, sets in (NoLabelsError, unlabelled), (DhdError, faulty):
        for data in sets:
            with pytest.raises(DhdError) as caught:
                open_labelled(data)
            assert caught.type is kind
