"""From an image file or a PIL image to uint8 RGB."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from dhd.data.deep_colour import has_deep_colour, low_bytes
from dhd.data.pixels import to_rgb, to_uint8
from dhd.data.window import FULL_RANGE, Window
from dhd.errors import DhdError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif")
DICOM_ADVICE = "DICOM is not read: convert it to PNG or TIFF first."
MAX_PIXELS = 80_000_000

# By EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, and fails on a camera's sloppy one.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_file(path: Path, window: Window | None = None) -> np.ndarray:
    """The first frame of an image file, upright, as uint8 `[H, W, 3]`."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            if not has_deep_colour(image, window is not None):
                return decode_image(image, str(path), window)
            with Image.open(path, formats=FORMATS) as again:
                low, high = (_upright_pixels(half, str(path)) for half in (low_bytes(again), image))
            return _to_bytes(high.astype(np.uint16) << 8 | low, str(path), window)
    except DhdError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(str(path)) from error
    except UnidentifiedImageError as error:
        if is_dicom(path):
            raise DhdError(f"{path}: {DICOM_ADVICE}") from error
        raise DhdError(f"{path} is damaged, or is not a JPEG, PNG, TIFF, BMP, WebP or GIF image.") from error
    except Exception as error:
        raise unreadable(str(path), error) from error


def decode_image(image: Image.Image, origin: str, window: Window | None = None) -> np.ndarray:
    """A PIL image of any mode, upright, as uint8 `[H, W, 3]`."""
    pixels = _upright_pixels(image, origin)
    # Pillow holds signed 16-bit and 32-bit grey alike as int32.
    if image.mode == "I" and pixels.min() >= 0 and pixels.max() <= FULL_RANGE[1]:
        pixels = pixels.astype(np.uint16)
    return _to_bytes(pixels, origin, window)


def is_dicom(path: Path) -> bool:
    """Whether the file is DICOM, which scanners often write with no extension."""
    if path.suffix.lower() in (".dcm", ".dicom"):
        return True
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def unreadable(origin: str, error: Exception) -> DhdError:
    """The error for a file that the system or a decoder refused."""
    return DhdError(f"{origin} cannot be read: {getattr(error, 'strerror', None) or error}.")


def _upright_pixels(image: Image.Image, origin: str) -> np.ndarray:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large(origin)
    try:
        image.load()  # A TIFF turns itself as it loads, and then has no orientation.
        if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
            image = image.transpose(turn)
        if not image.mode.startswith(("I", "F")):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Exception as error:  # Pillow's decoders raise many types on damaged input.
        raise unreadable(origin, error) from error
    return np.atleast_3d(np.asarray(image))


def _to_bytes(pixels: np.ndarray, origin: str, window: Window | None) -> np.ndarray:
    return to_rgb(to_uint8(pixels[None], origin, window)[0])


def _too_large(origin: str) -> DhdError:
    return DhdError(f"{origin} is over the limit of {MAX_PIXELS:,} pixels an image. Scale it down first.")
