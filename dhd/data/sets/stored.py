"""Opening what lies at a path or a URL."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from dhd.data.images.arrays import ImageArray
from dhd.data.images.conversion import Conversion
from dhd.data.images.crops import Crops
from dhd.data.images.decoding import unreadable
from dhd.data.images.files import ImageFiles
from dhd.data.images.formats import DICOM_ADVICE, IMAGE_SUFFIXES, SHARD_SUFFIXES, VIDEO_SUFFIXES, is_dicom
from dhd.data.images.places import Place, Url
from dhd.data.sets.camera import camera_name, is_camera
from dhd.data.sets.files import Files
from dhd.data.sets.folder_tables import tabled_column, tabled_labels
from dhd.data.sets.folders import Folder, folder_labels, list_folder, refuse_splits
from dhd.data.sets.listed import with_frames
from dhd.data.sets.npz import npz_column, npz_images, npz_labels
from dhd.data.sets.opened import Opened
from dhd.data.sets.sharded import open_shards
from dhd.data.sets.yolo import class_files, find_yolo, open_yolo
from dhd.data.shards.parquet import NoImagesError, ParquetShard
from dhd.data.tables.cells import as_number
from dhd.data.tables.listing_files import LISTING_SUFFIXES, read_listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError

_CONVERSIONS = {
    (".xlsx", ".xls", ".ods", ".numbers"): "Save the sheet as CSV.",
    (".zip", ".gz", ".tgz", ".7z"): "Unpack it first.",
    (".npy",): "Save it with numpy.savez(path, images=..., labels=...).",
    (".yaml", ".yml"): "For YOLO's boxes, give the folder with the labels.",
}


def open_stored(files: Files, conversion: Conversion, partly: bool) -> Opened:
    """If it may be only `partly` labelled, the files of rows without a label need not be there."""
    if folder := _folder_of(files):
        return _open_folder(folder, files)
    path, columns = files.place, files.columns
    suffix, alone = path.suffix.lower(), ImageFiles(str(path), path.parent, [path.name])
    if suffix == ".npz":
        images = ImageArray(str(path), npz_images(path, columns), conversion)
        return Opened(images, lambda _: npz_labels(path, columns), lambda name: npz_column(path, name))
    if is_listing(files):
        return _open_listing(files, partly)
    if suffix in SHARD_SUFFIXES:
        return open_shards(alone, files)
    if suffix in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
        return Opened(with_frames(alone, files.every)[0])
    if is_dicom(path):
        raise DhdError(f"{path}: {DICOM_ADVICE}")
    advice = next((advice for suffixes, advice in _CONVERSIONS.items() if suffix in suffixes), "")
    known = "an image, a video, or an .npz, .csv, .tsv, .txt, .json, .jsonl, .parquet or .tar file"
    raise DhdError(f"{path} is not a folder, {known}. {advice}".strip())


def is_listing(files: Files) -> bool:
    """Whether it is a list or a table. A Parquet file is one unless the images are in it."""
    if (path := files.place).suffix.lower() not in LISTING_SUFFIXES or not path.is_file():
        return False
    try:
        return path.suffix.lower() != ".parquet" or not ParquetShard(path, files.image_column)
    except NoImagesError:
        return True


def files_read(data: Files) -> list[Path]:
    """Every file on this machine that opening `data` and its images reads."""
    if isinstance(data.place, Url) and not isinstance(data.root_place, Path):
        return []
    places = [data.place]
    if folder := _folder_of(data):
        places = [*folder.tables, *(folder.path / name for name in folder.names)]
        if yolo := find_yolo(folder, data):
            places += [*class_files(yolo), *(yolo.folder / name for name in yolo.texts)]
            places += [yolo.images.path / name for name in yolo.images.names]
    elif is_listing(data):
        entries = read_listing(data.place, data.columns).entries
        places += map(locate(data.place, [entry.path for entry in entries], data.root_place).path, range(len(entries)))
    return [place for place in places if isinstance(place, Path)]


def _folder_of(files: Files) -> Folder | None:
    """None for a file. A path that does not exist may be a pattern, whose first * is in the folder's names."""
    path, inner = files.place, list[str]()
    if isinstance(path, Url) and is_camera(path):
        raise DhdError(
            f"{camera_name(path)} is taken for a camera, which only the commands stream and predict read. "
            "The URL of a folder on the web ends in /."
        )
    if not _exists(path):
        while "*" in str(path) and path.name:
            path, inner = path.parent, [path.name, *inner]
        if not inner or not _exists(path):
            raise DhdError(f"{files.place} does not exist.")
    if not path.is_dir():
        return None
    folder = list_folder(path, "/".join(inner) or "*", files.every is not None)
    if inner and not (folder.names or folder.others):
        raise DhdError(f"{files.place} matches no file.")
    return folder


def _exists(path: Place) -> bool:
    if isinstance(path, Url):
        return path.is_dir() or path.is_file()
    try:
        path.stat()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise unreadable(str(path), error) from error
    return True


def _open_folder(folder: Folder, files: Files) -> Opened:
    if yolo := find_yolo(folder, files):
        return open_yolo(yolo, files)
    folder.check()
    if folder.names[0].lower().endswith(SHARD_SUFFIXES):
        return open_shards(folder.images, files)

    def labels(partly: bool) -> list[str]:
        refuse_splits(folder)
        return tabled_labels(folder, files.columns, files.skip_bad, partly) if folder.tables else folder_labels(folder)

    images, rows = with_frames(folder.images, files.every)
    return Opened.by_row(images, rows, labels, lambda name: tabled_column(folder, files.columns, name))


def _open_listing(files: Files, partly: bool) -> Opened:
    listing, root = read_listing(files.place, files.columns), files.root_place
    found = locate(listing.path, [entry.path for entry in listing.entries], root)
    needed = [row for row, label in enumerate(listing.labels(partly)) if label] if partly else range(len(found))
    listing.check_present(found, needed, root, files.skip_bad)
    images, rows = with_frames(found, files.every)
    if isinstance(images, Crops):
        with suppress(DhdError, ValueError):
            sides = [[as_number(cell or "0") for cell in listing.cells(side)] for side in ("width", "height")]
            images.stated = np.transpose(sides)
    return Opened.by_row(images, rows, listing.labels, listing.cells)
