import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.data import Files, open_images, open_labelled
from dhd.errors import DhdError

BATCH = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 3), dtype=np.uint8)
ENCODINGS = [
    lambda pixels: pixels,
    lambda pixels: pixels / 255,
    lambda pixels: pixels.astype(np.float16),
    lambda pixels: pixels.astype(np.int64),
    lambda pixels: pixels.astype(np.uint16) * 257,
    lambda pixels: torch.tensor(pixels / 255, requires_grad=True),
    lambda pixels: torch.tensor(pixels, dtype=torch.bfloat16),
]


@settings(derandomize=True, deadline=None, database=None)
@given(
    shape=st.tuples(st.integers(1, 4), st.integers(5, 9), st.integers(5, 9), st.sampled_from([1, 3])),
    channels_first=st.booleans(),
    encode=st.sampled_from(ENCODINGS),
)
def test_every_layout_and_type_gives_the_same_images(shape, channels_first, encode):
    pixels = np.random.default_rng(shape).integers(0, 256, shape, dtype=np.uint8)
    expected = np.repeat(pixels, 3 // shape[3], axis=3)
    array = encode(pixels.transpose(0, 3, 1, 2) if channels_first else pixels)
    for images in (open_images(array), open_images(list(array))):
        np.testing.assert_array_equal([images.read(i) for i in range(len(images))], expected, strict=True)
        assert images.digest(0) == open_images(expected).digest(0)


def test_the_scale_is_decided_for_the_whole_array():
    dark_and_bright = np.stack([np.full((5, 5), 1.0), np.full((5, 5), 200.0)])
    assert open_images(dark_and_bright).read(0).max() == 1


def test_alpha_is_laid_over_white():
    with pytest.warns(UserWarning, match="fourth channel.*infrared"):
        images = open_images(np.full((1, 5, 5, 4), (0, 100, 255, 51), np.uint8))
    assert images.read(0)[0, 0].tolist() == [204, 224, 255]


def test_reading_gives_a_copy():
    batch = BATCH.copy()
    open_images(batch).read(0)[:] = 0
    np.testing.assert_array_equal(batch, BATCH)


def test_the_digest_covers_the_shape():
    assert open_images(np.zeros((1, 5, 6))).digest(0) != open_images(np.zeros((1, 6, 5))).digest(0)


def test_a_subset_keeps_names_and_order():
    images = open_images(BATCH).subset(np.array([1, 0, 1])).subset([2, 1])
    assert (len(images), images.name(0), images.name(1), images.origin) == (2, "1", "0", "the array")
    np.testing.assert_array_equal(images.read(0), BATCH[1])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (BATCH / 128 - 1, "already normalised"),
        (BATCH / 16, "scale is unclear"),
        (BATCH * 4.0, "scale is unclear"),
        (np.full((1, 5, 5), -1000, np.int16), "scale is unclear.*--window"),
        (np.full((1, 5, 5), np.nan), "NaN"),
        (np.zeros((0, 5, 5)), "no pixels"),
        (np.zeros((1, 5, 65_536)), "limit of 65,535 pixels a side"),
        (np.zeros((9, 784)), r"shape \[9, 784\]"),
        (np.zeros((1, 5, 5, 5)), "1, 3 or 4 channels"),
        (np.zeros((1, 3, 5, 3)), "first or last"),
        (BATCH[0], "one colour image or 5 grey"),
        (torch.zeros(3, 5, 5), "one colour image or 3 grey"),
        (np.full((1, 5, 5), "a"), "pixels are uint8"),
    ],
)
def test_unclear_arrays_are_refused(array, message):
    with pytest.raises(DhdError, match=message):
        open_images(array)


def test_npz_with_labels(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", images=BATCH[..., 0], labels=[10, 2])
    data = open_labelled(tmp_path / "a.npz")
    assert data.labels == ["10", "2"]
    np.testing.assert_array_equal(data.images.read(1), BATCH[1][..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "has no labels"),
        ({"labels": [1]}, "2 images but 1 labels"),
        ({"labels": [{}, {}]}, "allow_pickle"),
    ],
)
def test_npz_labels_are_loaded_only_when_needed(tmp_path, entries, message):
    np.savez(tmp_path / "a.npz", images=BATCH, **entries)
    assert len(open_images(tmp_path / "a.npz")) == 2
    with pytest.raises(DhdError, match=rf"a\.npz.*{message}"):
        open_labelled(tmp_path / "a.npz")


def test_npz_files_without_images(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, scans=BATCH)
    with pytest.raises(DhdError, match=r"has no entry named images.*entries are scans.*--image-column"):
        open_images(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DhdError, match=r"a\.npz is damaged"):
        open_images(path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_a_mask_of_whole_numbers_is_not_black_in_silence(dtype):
    with pytest.warns(UserWarning, match="If 1 is white"):
        assert open_images(np.eye(5, dtype=dtype)[None]).read(0).max() == 1


@pytest.mark.parametrize(
    "names", ["x y", "X Y", "x_train y_train", "data target", "trainImages trainLabels", "arr_0 arr_1", "imgs labels"]
)
def test_npz_entries_under_other_names(tmp_path, names):
    images, labels = names.split()
    np.savez(tmp_path / "a.npz", **{images: BATCH, labels: [[4], [2]]}, label_names=["a", "b"])
    data = open_labelled(tmp_path / "a.npz")
    assert (data.labels, data.images.read(1).tolist()) == (["4", "2"], BATCH[1].tolist())


def test_one_of_several_npz_pairs_is_chosen(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, x_train=BATCH, y_train=[0, 1], x_test=BATCH[::-1], y_test=[2, 3], site=["n", "s"])
    with pytest.raises(DhdError, match=r"several sets of images\. Its entries are x_train, y_train, x_test"):
        open_images(path)
    data = open_labelled(Files(path, image_column="x_test"))
    assert (data.labels, data.images.read(0).tolist()) == (["2", "3"], BATCH[1].tolist())
    assert open_labelled(Files(path, image_column="x_test", label_column="site")).labels == ["n", "s"]


def test_another_parts_labels_are_not_borrowed(tmp_path):
    np.savez(tmp_path / "a.npz", x_test=BATCH, y_train=[0, 1])
    with pytest.raises(DhdError, match="no labels that clearly go with x_test"):
        open_labelled(tmp_path / "a.npz")
