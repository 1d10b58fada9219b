import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps

from dhd.data import open_images
from dhd.errors import DhdError

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


def reread(image, path, **options):
    image.save(path, **options)
    return open_images(path).read(0)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.Tiff", "a.bmp", "a.webp", "照片 1.png"])
def test_lossless_formats_give_their_pixels(tmp_path, name):
    pixels = reread(Image.fromarray(RGB), tmp_path / name, lossless=True)
    np.testing.assert_array_equal(pixels, RGB, strict=True)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("1", 1, "a.png", (255, 255, 255)),
        ("L", 70, "a.jpg", (70, 70, 70)),
        ("LA", (0, 51), "a.png", (204, 204, 204)),
        ("RGBA", (255, 0, 0, 102), "a.png", (255, 153, 153)),
        ("P", (10, 20, 30), "a.gif", (10, 20, 30)),
        ("CMYK", (255, 0, 255, 0), "a.jpg", (0, 255, 0)),
        ("I;16", 257 * 100, "a.png", (100, 100, 100)),
        ("I;16B", 65535, "a.tif", (255, 255, 255)),
        ("I", 257 * 100, "a.tif", (100, 100, 100)),
        ("F", 0.2, "a.tif", (51, 51, 51)),
    ],
)
def test_modes_become_rgb(tmp_path, mode, colour, name, expected):
    pixels = reread(Image.new(mode, (8, 4), colour), tmp_path / name)
    np.testing.assert_array_equal(pixels, np.full((4, 8, 3), expected, np.uint8), strict=True)


def test_a_transparent_palette_entry_is_white(tmp_path):
    assert (reread(Image.new("P", (2, 2), (9, 9, 9)), tmp_path / "a.png", transparency=0) == 255).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "CMYK"])
@pytest.mark.parametrize("name", ["a.webp", "a.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown turned a quarter clockwise.
    upright = np.rot90(image.convert("RGB"), -1)
    np.testing.assert_array_equal(reread(image, tmp_path / name, exif=exif, lossless=True), upright)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_damaged_exif_leaves_the_image_as_it_is_stored(tmp_path, name):
    image = Image.fromarray(RGB)
    damaged = reread(image, tmp_path / name, dpi=(72, 72), exif=b"Exif\0\0not what it should be")
    np.testing.assert_array_equal(damaged, reread(image, tmp_path / name))


@pytest.mark.parametrize("name", ["a.gif", "a.tif", "a.png", "a.webp"])
def test_of_several_frames_the_first_is_read_with_a_warning(tmp_path, name):
    first, second = (Image.new("L", (4, 4), shade) for shade in (10, 200))
    with pytest.warns(UserWarning, match="Only the first is read"):
        assert (reread(first, tmp_path / name, save_all=True, append_images=[second], lossless=True) == 10).all()


def with_tiff_tag(image, path, tag, old, new):
    image.save(path)
    path.write_bytes(path.read_bytes().replace(*(struct.pack("<HHIH", tag, 3, 1, value) for value in (old, new)), 1))
    return path


@pytest.mark.parametrize(
    ("stored", "window"), [(np.uint8(55), None), (np.uint16(55 * 257), None), (np.uint16(55 * 16), (0, 4095))]
)
def test_a_tiff_in_which_white_is_zero(tmp_path, stored, window):
    path = with_tiff_tag(Image.fromarray(np.full((4, 4), stored)), tmp_path / "a.tif", 262, 1, 0)
    assert (open_images(path, window).read(0) == 200).all()


def test_an_unusual_tiff_is_not_said_to_be_no_tiff(tmp_path):
    with pytest.raises(DhdError, match="a kind of TIFF that is not read"):
        open_images(with_tiff_tag(Image.new("F", (4, 4)), tmp_path / "a.tif", 258, 32, 64)).read(0)


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_survives_a_tag_of_the_wrong_type(tmp_path, orientation):
    def exif(maker_type):
        tags = struct.pack("<HHIIHHII", 0x010F, maker_type, 1, 38, 0x0112, 3, 1, orientation)
        return b"Exif\0\0II" + struct.pack("<HIH", 42, 8, 2) + tags + struct.pack("<III", 0, 3, 7)

    Image.fromarray(RGB).save(tmp_path / "tidy.jpg", exif=exif(2))
    with Image.open(tmp_path / "tidy.jpg") as tidy:
        expected = ImageOps.exif_transpose(tidy)
    np.testing.assert_array_equal(reread(Image.fromarray(RGB), tmp_path / "sloppy.jpg", exif=exif(5)), expected)


@pytest.mark.parametrize("kept", [0, 20, 100])
def test_a_broken_image_is_named_when_it_is_read(tmp_path, kept):
    path = tmp_path / "cut.png"
    Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    images = open_images(tmp_path)
    with pytest.raises(DhdError, match=r"cut\.png"):
        images.read(0)


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_the_pixel_limit_is_refused_from_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    small = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    path.write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    with pytest.raises(DhdError, match=r"huge\.png is over the limit of 80,000,000 pixels"):
        open_images(path).read(0)


@pytest.mark.parametrize("name", ["scan.dcm", "IM0001", "scan.png"])
def test_dicom_gets_advice(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(128) + b"DICM")
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(DhdError, match="DICOM is not read: convert"):
            open_images(data).read(0)


def test_files_are_read_from_many_threads(tmp_path):
    for shade in range(40):
        Image.new("L", (4, 4), shade).save(tmp_path / f"{shade:02}.png")
    with ThreadPoolExecutor(4) as pool:
        assert [pixels.max() for pixels in pool.map(open_images(tmp_path).read, range(40))] == [*range(40)]
