import hashlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from dhd.data import open_images
from dhd.data.images import encoded
from dhd.data.images.marks import marked, marks, pack, unpack


def photo(seed):
    """Large enough to be decoded at half its size, with odd sides and hard, saturated edges."""
    blocks = np.random.default_rng(seed).integers(0, 2, (9, 11, 3), np.uint8) * 255
    return Image.fromarray(blocks).resize((1101, 903), Image.Resampling.NEAREST)


@pytest.mark.parametrize("seed", range(2))
def test_a_picture_is_known_in_any_form_and_not_with_one_pixel_changed(seed, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "another"
    photo(seed).save(tmp_path / "a.jpg", quality=40)
    photo(seed).save(tmp_path / "b.jpg", quality=40, exif=exif)
    pixels = np.array(Image.open(tmp_path / "a.jpg"))
    Image.fromarray(pixels).save(tmp_path / "c.png", compress_level=0)
    changed = pixels.copy()
    changed[500, 500, 0] ^= 1
    forms, arrays = open_images(tmp_path), open_images(np.stack([pixels, changed]))
    for known in [*marks(forms), marks(arrays)[0]]:
        assert marked(forms, [known]).tolist() == [True, True, True]
        assert marked(arrays, [known]).tolist() == [True, False]


def test_only_a_photo_that_may_be_known_is_decoded_in_full(tmp_path, monkeypatch):
    for seed in range(4):
        photo(seed).save(tmp_path / f"{seed}.jpg")
    known, in_full, decode = marks(open_images(tmp_path).subset([2])), [], encoded.decode_file

    def watched(path, conversion, side):
        in_full.extend([path.name] * (side is None))
        return decode(path, conversion, side)

    monkeypatch.setattr(encoded, "decode_file", watched)
    assert marked(open_images(tmp_path), known).tolist() == [False, False, True, False]
    assert in_full == ["2.jpg"]


def test_a_mark_is_as_the_manual_says():
    pixels = np.kron([[10, 20], [30, 40]], np.ones((6, 12))).astype(np.uint8)[..., None].repeat(3, 2)
    digest = hashlib.sha256(bytes([12, 0, 0, 0, 24, 0, 0, 0]) + pixels.tobytes()).hexdigest()
    assert marks(open_images(pixels[None])) == ["0a141e28" + digest[:12]]


def test_marks_of_files_and_of_pixels_work_side_by_side_once_stored(tmp_path):
    for level in range(3):
        Image.new("L", (8, 8), 50 * level).save(tmp_path / f"{level}.png")
    images = open_images(tmp_path)
    of_files, rows = pack([marks(images)[2], hashlib.sha256((tmp_path / "0.png").read_bytes()).hexdigest()[:16]])
    assert marked(images, unpack(of_files, rows.tobytes())).tolist() == [True, False, True]
    assert not marked(images, []).any()
