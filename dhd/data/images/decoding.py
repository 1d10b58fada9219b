"""From an image file or a PIL image to uint8 RGB."""

import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from dhd.data.images.conversion import IGNORE, PLAIN, Conversion
from dhd.data.images.deep_colour import has_deep_colour, low_bytes, stretched_from
from dhd.data.images.formats import readable_formats, unidentified
from dhd.data.images.jpeg_ends import completed
from dhd.data.images.pixels import check_sides, to_rgb, to_uint8
from dhd.data.images.places import File
from dhd.data.images.transparency import is_measured
from dhd.data.images.window import FULL_RANGE
from dhd.errors import DhdError

MAX_PIXELS = 80_000_000
_SPARE_RESOLUTION, _LEAST_SIDE = 2, 448

_WHITE_IS_ZERO, _PREMULTIPLIED = 0, 1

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
_ON_ITS_SIDE = 5, 6, 7, 8


def decode_file(path: File, conversion: Conversion = PLAIN, side: int | None = None) -> np.ndarray:
    """The first frame of an image file, upright, as uint8 `[H, W, 3]`.

    With `side`, a JPEG file is decoded at a half, a quarter or an eighth of its size if no side then falls under it.
    """
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies on its side.
        with path.open("rb") as file, Image.open(file, formats=readable_formats()) as image:
            check_size(image.height, image.width, str(path))
            # A phone's further frames are previews and depth maps, and Photoshop's are the first one's layers.
            if image.format not in ("MPO", "PSD") and getattr(image, "is_animated", False):
                # The text is the same for every image, so that Python shows it once.
                warnings.warn("Some images have several frames or pages. Only the first is read.", stacklevel=1)
            if side and image.format in ("JPEG", "MPO"):
                image.draft(None, (side, side))
            if image.format == "JPEG":
                return decode_image(_loaded_jpeg(image, path), str(path), conversion)
            if not has_deep_colour(image, conversion.window is not None):
                return decode_image(image, str(path), conversion)
            with path.open("rb") as second, Image.open(second, formats=readable_formats()) as again:
                low, high = (_upright_pixels(half, str(path)) for half in (low_bytes(again), image))
            return _to_bytes(high.astype(np.uint16) << 8 | low, image, str(path), conversion)
    except DhdError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _too_large(str(path)) from error
    except UnidentifiedImageError as error:
        raise unidentified(path) from error
    except Exception as error:
        raise unreadable(str(path), error) from error


def decode_image(image: Image.Image, origin: str, conversion: Conversion = PLAIN) -> np.ndarray:
    """A PIL image of any mode, upright, as uint8 `[H, W, 3]`."""
    check_size(image.height, image.width, origin)
    brightest = stretched_from(image) if conversion.window else None
    pixels = _upright_pixels(image, origin)
    if brightest:
        pixels = np.rint(pixels / FULL_RANGE[1] * brightest).astype(np.int32)
    # Pillow holds signed 16-bit and 32-bit grey alike as int32.
    if image.mode == "I" and pixels.min() >= 0 and pixels.max() <= FULL_RANGE[1]:
        pixels = pixels.astype(np.uint16)
    levels = _to_bytes(pixels, image, origin, conversion)
    # Radiographs may store white as 0, which Pillow puts right only up to 8 bits.
    meaning = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation)
    return 255 - levels if meaning == _WHITE_IS_ZERO and pixels.dtype != np.uint8 else levels


def jpeg_shape(path: File) -> tuple[int, int] | None:
    """The upright height and width, from the header. None if it is no sound JPEG file."""
    with suppress(Exception), path.open("rb") as file, Image.open(file, formats=["JPEG"]) as image:
        return image.size if _orientation(image) in _ON_ITS_SIDE else image.size[::-1]
    return None


def least_side(size: int | Sequence[int]) -> int:
    """How far to reduce a photo that will be resized to `size`. Any nearer, and the decoder's crude filter shows."""
    return max(_LEAST_SIDE, _SPARE_RESOLUTION * int(np.max(size)))


def unreadable(origin: str, error: Exception) -> DhdError:
    """The error for a file that the system or a decoder refused."""
    return DhdError(f"{origin} cannot be read: {getattr(error, 'strerror', None) or error}.")


def check_size(height: int, width: int, origin: str) -> None:
    """Refuse an image that is over the limits."""
    if width * height > MAX_PIXELS:
        raise _too_large(origin)
    check_sides(height, width, origin)


def _loaded_jpeg(image: Image.Image, path: File) -> Image.Image:
    try:
        image.load()
    except OSError:
        if (whole := completed(path.read_bytes())) is None:
            raise
        return whole
    return image


def _upright_pixels(image: Image.Image, origin: str) -> np.ndarray:
    try:
        image.load()  # A TIFF turns itself as it loads, and then has no orientation.
        if (turn := _TURNS.get(_orientation(image))) is not None:
            image = image.transpose(turn)
        if not image.mode.startswith(("I", "F")):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    except Exception as error:  # Pillow's decoders raise many types on damaged input.
        raise unreadable(origin, error) from error
    return np.atleast_3d(np.asarray(image))


def _orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers show a photo whose EXIF is damaged, as it is stored.
        return 1


def _to_bytes(pixels: np.ndarray, image: Image.Image, origin: str, conversion: Conversion) -> np.ndarray:
    levels = to_uint8(pixels[None], origin, conversion.window)[0]
    if levels.shape[2] == 4 and conversion.transparency != IGNORE and _has_fourth_band(image, levels):
        warnings.warn("Some TIFF images have a fourth band, such as infrared. It is left out.", stacklevel=1)
        levels = levels[..., :3]
    return to_rgb(levels, conversion, origin)


def _has_fourth_band(image: Image.Image, levels: np.ndarray) -> bool:
    """Some writers mark any fourth band as opacity, and Pillow takes it so even where they do not."""
    if image.format != "TIFF" or image.mode != "RGBA" or levels[..., 3].min() == 255:
        return False
    meaning = getattr(image, "tag_v2", {}).get(ExifTags.Base.ExtraSamples)
    return not meaning or (meaning[0] != _PREMULTIPLIED and is_measured(levels[..., 3]))


def _too_large(origin: str) -> DhdError:
    return DhdError(f"{origin} is over the limit of {MAX_PIXELS:,} pixels an image. Scale it down first.")


def check_proportions(height: int, width: int, size: int) -> None:
    """Refuse an image that resizing to a shorter side of `size` would blow up."""
    if size * size * max(height, width) > MAX_PIXELS * min(height, width):
        raise DhdError(
            f"An image of {width:,} × {height:,} is too thin: with a shorter side of {size} it would be over the limit "
            f"of {MAX_PIXELS:,} pixels. Cut it up."
        )
