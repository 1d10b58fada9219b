"""Which kinds of image file are read, and what to say of the others."""

from contextlib import suppress
from functools import cache

from PIL import Image, PngImagePlugin

from dhd.data.images.places import File
from dhd.errors import DhdError

# Pillow's still pictures. Its other formats are icons, videos, drawings, or programs that it would have run.
_SUFFIXES = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "TIFF": ".tif .tiff",
    "BMP": ".bmp",
    "WEBP": ".webp",
    "GIF": ".gif",
    "AVIF": ".avif",
    "HEIF": ".heic .heif .hif",
    "PPM": ".ppm .pgm .pbm .pnm .pfm",
    "JPEG2000": ".jp2 .j2k .j2c .jpc .jpf .jpx",
    "QOI": ".qoi",
    "PSD": ".psd",
    "DDS": ".dds",
    "SGI": ".sgi .rgb .rgba .bw",
    "SUN": ".ras",
    "XPM": ".xpm",
    "XBM": ".xbm",
    # These have little or no signature, so they are tried last.
    "DIB": ".dib",
    "PCX": ".pcx",
    "IM": ".im",
    "TGA": ".tga",
}
IMAGE_SUFFIXES = tuple(" ".join(_SUFFIXES.values()).split())
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".ogv", ".mxf"),
)
SHARD_SUFFIXES = ".tar", ".parquet"
DICOM_ADVICE = "DICOM is not read: convert it to PNG or TIFF first."

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")


@cache
def readable_formats() -> tuple[str, ...]:
    """Set Pillow up, and name the formats that it may try."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    # One note or colour profile may then be as long as Pillow lets all of a file's notes be.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
    return tuple(name for name in _SUFFIXES if name in Image.OPEN)


def is_dicom(path: File) -> bool:
    """Whether the file is DICOM, which scanners often write with no extension."""
    return path.name.lower().endswith((".dcm", ".dicom")) or _first_bytes(path)[128:] == b"DICM"


def unidentified(path: File) -> DhdError:
    """The error for a file that is in none of the formats."""
    if is_dicom(path):
        return DhdError(f"{path}: {DICOM_ADVICE}")
    if path.name.lower().endswith(VIDEO_SUFFIXES):
        return DhdError(
            f"{path} is a video, where one image is needed. Pass it as the data, or name a frame with #t=SECONDS."
        )
    if _first_bytes(path)[4:].startswith(_HEIF_BRANDS) and "HEIF" not in readable_formats():
        return DhdError(f"{path} is a HEIC photo, which needs one more package: pip install pillow-heif.")
    if _first_bytes(path).startswith(_TIFF_STARTS):
        return DhdError(
            f"{path} is damaged, or is a kind of TIFF that is not read, such as one with 64 bits, floats in colour "
            "or over 4 channels. Save it as grey or RGB with 8 or 16 bits."
        )
    return DhdError(f"{path} is damaged, or is not a JPEG, a PNG or another kind of image that is read.")


def _first_bytes(path: File) -> bytes:
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            return b""
        with path.open("rb") as file:
            return file.read(132)
    except OSError:
        return b""
