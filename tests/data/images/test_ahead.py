import threading

import numpy as np
import pytest
from PIL import Image

from dhd.data import ImageSet, open_images
from dhd.data.images.ahead import decoded
from dhd.data.images.decoding import decode_file
from dhd.data.images.skipping import check_readable, sort_out
from dhd.errors import DhdError


class Watched(ImageSet):
    def __init__(self, side, threads):
        super().__init__("watched")
        self.side, self.threads, self.readers = side, threads, {}

    def __len__(self):
        return 40

    def read(self, index, side=None):
        self.readers[index] = threading.current_thread()
        if index == 30:
            raise DhdError("30 is broken")
        return np.broadcast_to(np.uint8(index), (self.side, self.side, 3))

    def suits_threads(self):
        return self.threads


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr("dhd.data.images.ahead._threads", lambda: 2)


@pytest.fixture
def photo(tmp_path):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(coarse).resize((800, 600), Image.Resampling.BICUBIC).save(tmp_path / "a.jpg", exif=exif)
    return tmp_path / "a.jpg"


@pytest.mark.parametrize(("side", "threads", "most_ahead"), [(8, True, 8), (5000, True, 2), (8, False, 0)])
def test_images_come_in_order_and_few_are_read_ahead(side, threads, most_ahead):
    images = Watched(side, threads)
    read = decoded(images)
    for index in range(30):
        assert next(read)[0, 0, 0] == index
        assert max(images.readers.copy()) <= index + most_ahead
    with pytest.raises(DhdError, match="30 is broken"):
        next(read)
    assert (threading.current_thread() not in images.readers.values()) == threads


@pytest.mark.parametrize(("side", "scale"), [(None, 1), (301, 1), (300, 2), (100, 4), (1, 8)])
def test_a_photo_is_reduced_no_further_than_asked_and_stays_upright(photo, side, scale):
    averaged = decode_file(photo).reshape(800 // scale, scale, 600 // scale, scale, 3).mean((1, 3))
    (image,) = decoded(open_images([photo]), side=side)
    assert image.shape == averaged.shape
    assert np.abs(image - averaged).mean() < 3


def test_a_cut_photo_is_found_though_it_is_checked_at_an_eighth_of_its_size(photo):
    photo.with_name("b.jpg").write_bytes(photo.read_bytes()[:-2000])
    images = open_images(photo.parent)
    assert images.suits_threads()
    readable, (fault,) = sort_out(images, range(2))
    assert readable == [0]
    assert "b.jpg" in str(fault)
    with pytest.raises(DhdError, match=r"b\.jpg"):
        check_readable(images)
