import struct
import zlib
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import TensorDataset

from dhd.data import open_images, open_labelled
from dhd.data.images.conversion import Conversion
from dhd.data.images.window import apply_window, parse_window
from dhd.errors import DhdError

SCAN = np.random.default_rng(0).integers(0, 4096, (2, 5, 6, 3), dtype=np.uint16)
GREY = SCAN[..., 0]
TWELVE_BITS = Conversion((0, 4095))

pytestmark = pytest.mark.filterwarnings("error:Some 16-bit")


def write_png(path, pixels):
    """Pillow writes no 16-bit colour. Each byte is stored less the one a pixel to its left, as filter 1 says."""
    height, width, channels = pixels.shape
    rows = pixels.astype(">u2").view(np.uint8).reshape(height, -1)
    rows = rows - np.pad(rows, ((0, 0), (2 * channels, 0)))[:, : rows.shape[1]]
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\1" + row.tobytes() for row in rows)), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def write_tiff(path, pixels, order, deflate=False, planes=1):
    content = pixels.astype(f"{order}u2").tobytes()
    content = zlib.compress(content) if deflate else content
    height, width, _ = pixels.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 256, 277: 3, 278: height}
    tags |= {279: len(content), 284: planes}
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    head += b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    path.write_bytes(head.ljust(256, b"\0") + content)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.integers(-(2**15), 2**16 - 1), min_size=2, max_size=2, unique=True).map(sorted), st.data())
def test_the_window_is_cut_into_equal_parts(window, data):
    low, high = window
    inside = data.draw(st.integers(low, high))
    levels = apply_window(np.array([[low - 1, low, inside, high, high + 1]], np.int32), (low, high))
    part = Fraction(high - low + 1, 256)
    assert levels[0].tolist() == [0, 0, (inside - low) // part, *[(high - low) // part] * 2]


@pytest.mark.parametrize("window", ["4095", "0;4095", "0,1,2", "0.5,9", (0.5, 9), 7, "9,9", "9,0", "0,65536"])
def test_what_is_no_window_is_refused(window):
    with pytest.raises(DhdError, match="window"):
        parse_window(window)


def test_a_window_may_start_below_zero():
    window = parse_window(" -1024, 3071")
    assert (
        open_images(GREY.astype(np.int16) - 1024, Conversion(window)).read(1)[..., 0].tolist()
        == (GREY[1] // 16).tolist()
    )


def test_every_form_of_data_takes_the_window(tmp_path, save_folders):
    folder = save_folders(tmp_path / "scans", GREY, "ab")
    np.savez(tmp_path / "a.npz", images=GREY, labels=[0, 1])
    Image.fromarray(GREY[1].astype(np.int32)).save(tmp_path / "wide.tif")
    with pytest.warns(UserWarning, match="16 grey levels"):
        opened = open_labelled((GREY, [0, 1]))
    forms = [
        *(folder, tmp_path / "a.npz", [folder / "a/0.png", tmp_path / "wide.tif"]),
        *(GREY, GREY.astype(">u2"), list(GREY), [Image.fromarray(image) for image in GREY], (GREY, [0, 1])),
        TensorDataset(torch.from_numpy(GREY.astype(np.int32))),
        *(open_images(folder), open_labelled(folder).subset([0, 1]), opened, opened.images.subset([0, 1])),
    ]
    for form in forms:
        np.testing.assert_array_equal(open_images(form, TWELVE_BITS).read(1)[..., 0], GREY[1] // 16)
    assert open_labelled(opened, TWELVE_BITS).images.read(1).max() > 200 > opened.images.read(1).max()


def test_a_digest_of_pixels_follows_the_window():
    images = open_images(list(GREY), Conversion((0, 8191)))
    assert images.digest(0) != open_images(images, TWELVE_BITS).digest(0) == open_images(GREY, TWELVE_BITS).digest(0)


def test_eight_bits_and_floats_up_to_one_ignore_the_window():
    for images in (GREY // 16).astype(np.uint8), GREY // 16 / 255:
        np.testing.assert_array_equal(open_images(images, Conversion((1000, 2000))).read(0)[..., 0], GREY[0] // 16)


@pytest.mark.parametrize(
    "write",
    [
        write_png,
        lambda path, pixels: write_png(path, np.dstack([pixels, np.full((5, 6), 65535)])),
        lambda path, pixels: write_tiff(path, pixels, "<"),
        lambda path, pixels: write_tiff(path, pixels, ">"),
        lambda path, pixels: write_tiff(path, pixels, ">", deflate=True),
    ],
)
def test_colour_files_keep_all_sixteen_bits(tmp_path, write):
    write(tmp_path / "a.png", SCAN[0])
    np.testing.assert_array_equal(open_images(tmp_path, TWELVE_BITS).read(0), SCAN[0] // 16)
    with pytest.warns(UserWarning, match="16 grey levels"):
        np.testing.assert_array_equal(open_images(tmp_path).read(0), SCAN[0] // 256)


def test_layouts_that_would_be_misread_are_refused(tmp_path):
    write_png(tmp_path / "a.png", np.dstack([GREY[0] * 16, np.full((5, 6), 65535)]))
    np.testing.assert_array_equal(open_images(tmp_path).read(0)[..., 0], GREY[0] // 16)
    with pytest.raises(DhdError, match=r"a\.png .* only to grey, RGB and RGBA"):
        open_images(tmp_path, TWELVE_BITS).read(0)
    write_tiff(tmp_path / "b.tif", SCAN[0], "<", planes=2)
    with pytest.raises(DhdError, match=r"b\.tif .* separate planes"):
        open_images(tmp_path / "b.tif").read(0)


@pytest.mark.parametrize(
    ("images", "window"), [(GREY, None), (GREY // 2 + 32768, None), (GREY * 0 + 4095, None), (GREY, (5000, 9000))]
)
def test_few_grey_levels_are_warned_about(images, window):
    with pytest.warns(UserWarning, match="16 grey levels.*--window"):
        open_images(images, Conversion(window))


@pytest.mark.parametrize("divisor", [1, 16])
def test_other_floats_take_the_window_however_dim(tmp_path, divisor):
    scan = (GREY[0] // divisor).astype(np.float32) - 1023.5
    Image.fromarray(scan).save(tmp_path / "a.tif")
    with pytest.raises(DhdError, match="--window"):
        open_images(tmp_path).read(0)
    for form in tmp_path, scan[None]:
        np.testing.assert_array_equal(
            open_images(form, Conversion((-1024, 1023))).read(0)[..., 0], (GREY[0] // divisor // 8).clip(0, 255)
        )


def test_a_deep_portable_map_takes_the_window_on_its_own_values(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 6 5 4095\n" + GREY[0].astype(">u2").tobytes())
    (tmp_path / "b.ppm").write_bytes(b"P6 6 5 4095\n" + SCAN[0].astype(">u2").tobytes())
    np.testing.assert_array_equal(open_images(tmp_path, TWELVE_BITS).read(0)[..., 0], GREY[0] // 16)
    with pytest.raises(DhdError, match="does not apply to a colour PPM"):
        open_images(tmp_path, TWELVE_BITS).read(1)
