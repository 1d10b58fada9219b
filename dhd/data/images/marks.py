"""Knowing an image again by its pixels, whatever file or array holds them. Imports no torch.

A mark is the brightness of an image's four quarters, and then a digest of all its pixels. The digest decides. The
brightness, which a thumbnail shows, spares most other images the full decoding that a digest takes.
"""

import hashlib
from collections.abc import Collection, Iterable
from functools import partial

import numpy as np

from dhd.data.images.ahead import ahead
from dhd.data.images.image_set import ImageSet
from dhd.data.images.thumbnails import SIDE, thumbnails
from dhd.progress import track

_QUARTERS, _DIGEST_BYTES = 4, 6
_MARK_BYTES = _QUARTERS + _DIGEST_BYTES
# The marks of format version 2 are the start of a file's digest.
_FILE_MARK_BYTES = 8
# The grey levels by which a reduced JPEG file's quarter may differ from that of its full pixels.
_LEEWAY = 3


def marks(images: ImageSet) -> list[str]:
    """Each image's mark, in hex digits."""
    return [(own.tobytes() + digest).hex() for own, digest in zip(_brightness(images), _digests(images), strict=True)]


def marked(images: ImageSet, known: Collection[str]) -> np.ndarray:
    """For each image, whether one of the `known` marks is its own."""
    from scipy.spatial import KDTree

    (of_files, rows), found = pack(known), np.zeros(len(images), bool)
    if starts := set(of_files):
        found[:] = [digest[:_FILE_MARK_BYTES].hex() in starts for digest in ahead(images, images.digest)]
    if len(rows):
        distances, _ = KDTree(np.unique(rows[:, :_QUARTERS], axis=0)).query(_brightness(images), p=np.inf)
        alike, digests = np.flatnonzero(distances <= _LEEWAY), set(map(bytes, rows[:, _QUARTERS:]))
        found[alike] |= np.array([digest in digests for digest in _digests(images.subset(alike))], bool)
    return found


def pack(known: Collection[str]) -> tuple[list[str], np.ndarray]:
    """For storing: the marks of files, and those of pixels as sorted rows of bytes."""
    rows = bytearray.fromhex("".join(sorted({mark for mark in known if len(mark) == 2 * _MARK_BYTES})))
    of_files = [mark for mark in known if len(mark) == 2 * _FILE_MARK_BYTES]
    return of_files, np.frombuffer(rows, np.uint8).reshape(-1, _MARK_BYTES)


def unpack(of_files: Iterable[str], rows: bytes) -> list[str]:
    """The marks that were packed so."""
    return [*of_files, *rows.hex(" ", _MARK_BYTES).split()]


def _brightness(images: ImageSet) -> np.ndarray:
    quarters = thumbnails(images).reshape(-1, 2, SIDE // 2, 2, SIDE // 2 * 3)
    return quarters.mean((2, 4)).round().astype(np.uint8).reshape(-1, _QUARTERS)


def _digests(images: ImageSet) -> list[bytes]:
    found = ahead(images, partial(images.measured, _digest))
    return [one for _, one in zip(track(range(len(images)), "Recognising images"), found, strict=True)]


def _digest(images: ImageSet, index: int) -> bytes:
    pixels = np.ascontiguousarray(images.read(index))
    digest = hashlib.sha256(np.array(pixels.shape[:2], "<u4").data)
    digest.update(pixels.data)
    return digest.digest()[:_DIGEST_BYTES]
