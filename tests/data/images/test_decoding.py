import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from dhd.data import open_images
from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.images.conversion import Conversion
from dhd.errors import DhdError

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
OTHER_KINDS = "ppm", "jp2", "tga", "pcx", "qoi", "sgi", "dds", "dib", "im"


def reread(image, path, **options):
    image.save(path, **options)
    return open_images(path).read(0)


@pytest.mark.parametrize(
    "name", ["a.png", "a.PNG", "a.Tiff", "a.bmp", "a.webp", "照片 1.png", *(f"a.{kind}" for kind in OTHER_KINDS)]
)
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
    assert (open_images(path, Conversion(window)).read(0) == 200).all()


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


@pytest.mark.parametrize("name", ["a.avif", "a.HEIC"])
def test_phones_formats_are_read_upright(tmp_path, name):
    pillow_heif.register_heif_opener()
    pixels, exif = np.zeros((32, 64, 3), np.uint8), Image.Exif()
    pixels[:, :32], exif[0x0112] = 200, 6
    upright = reread(Image.fromarray(pixels), tmp_path / name, quality=95, exif=exif.tobytes())
    np.testing.assert_allclose(upright, np.rot90(pixels, -1), atol=12)


def test_heic_without_its_extra_names_it(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(tmp_path / "a.heic")
    code = "import sys, dhd.data as d; sys.modules['pillow_heif'] = None; d.open_images(sys.argv[1]).read(0)"
    run = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert "a.heic is a HEIC photo, which needs one more package: pip install pillow-heif" in run.stderr


def test_postscript_is_never_run(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", format="EPS")
    with pytest.raises(DhdError, match="not a JPEG, a PNG or another"):
        open_images(tmp_path).read(0)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixel(tmp_path, options):
    path, noise = tmp_path / "a.jpg", np.random.default_rng(0).integers(0, 256, (20, 20, 3), dtype=np.uint8)
    whole, content = reread(Image.fromarray(noise), path, quality=30, **options), path.read_bytes()
    for kept in range(content.index(b"\xff\xda"), len(content)):
        path.write_bytes(content[:kept])
        try:
            np.testing.assert_array_equal(open_images(path).read(0), whole)
        except DhdError:
            assert kept < len(content) - 2


def test_a_png_with_a_long_note_and_profile(tmp_path):
    note = PngImagePlugin.PngInfo()
    note.add_text("settings", "x" * 3_000_000, zip=True)
    pixels = reread(Image.fromarray(RGB), tmp_path / "a.png", pnginfo=note, icc_profile=bytes(2_000_000))
    np.testing.assert_array_equal(pixels, RGB)


def test_a_very_long_side_is_refused(tmp_path):
    assert reread(Image.new("L", (1, 65_535)), tmp_path / "a.png").shape == (65_535, 1, 3)
    with pytest.raises(DhdError, match=r"a\.png is 1 × 65,536, over the limit of 65,535 pixels a side"):
        reread(Image.new("L", (1, 65_536)), tmp_path / "a.png")


MASK = np.where(np.eye(6, 9), np.uint8(255), np.uint8(0))[..., None]


@pytest.mark.parametrize(("transparency", "hidden"), [("white", 255), ("black", 0), ("ignore", RGB)])
def test_what_shows_through_a_cut_out(tmp_path, transparency, hidden):
    cut_out = np.dstack([RGB, MASK])
    for name in "a.png", "a.tif":
        Image.fromarray(cut_out).save(tmp_path / name)
    for form in tmp_path / "a.png", tmp_path / "a.tif", cut_out[None], [cut_out], open_images(cut_out[None]):
        pixels = open_images(form, Conversion(transparency=transparency)).read(0)
        np.testing.assert_array_equal(pixels, np.where(MASK, RGB, hidden))


@pytest.mark.parametrize(("shade", "transparency"), [(255, "white"), (250, "white"), (0, "black"), (90, "ignore")])
def test_a_shape_that_would_vanish_is_refused(tmp_path, shade, transparency):
    Image.fromarray(np.dstack([np.full_like(MASK, shade), MASK])).save(tmp_path / "a.png")
    with pytest.raises(DhdError, match=r"a\.png is partly transparent, and is blank .*--transparency"):
        open_images(tmp_path, Conversion(transparency=transparency)).read(0)


def test_a_shape_that_would_all_but_vanish_is_warned_about(tmp_path):
    colour = np.full_like(RGB, 255)
    colour[0, 0] = 0
    with pytest.warns(UserWarning, match="mostly white"):
        reread(Image.fromarray(np.dstack([colour, MASK])), tmp_path / "a.png")


@pytest.mark.parametrize(("band", "marked"), [(RGB[..., :1], True), (RGB[..., :1], False), (MASK, False)])
def test_a_tiffs_fourth_band_is_not_opacity(tmp_path, band, marked):
    path = tmp_path / "a.tif"
    Image.fromarray(np.dstack([RGB, band])).save(path)
    if not marked:
        path.write_bytes(path.read_bytes().replace(*(struct.pack("<HHIH", tag, 3, 1, 2) for tag in (338, 65000)), 1))
    with pytest.warns(UserWarning, match="fourth band"):
        np.testing.assert_array_equal(open_images(path).read(0), RGB)


def test_a_thin_image_is_not_blown_up_to_a_shorter_side():
    with pytest.raises(DhdError, match="2,000 × 1 is too thin"):
        Preprocessing(256, (224, 224)).fit(np.zeros((1, 2000, 3), np.uint8))
