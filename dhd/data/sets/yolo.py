"""YOLO's label folders: a text file for each image, with a line for each box."""

import re
import warnings
from collections.abc import Callable, Container, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from dhd.data.images.crops import Crops
from dhd.data.images.encoded import SKIP_ADVICE
from dhd.data.images.files import ImageFiles
from dhd.data.images.labels import label_names
from dhd.data.images.parts import Region
from dhd.data.images.places import Place, is_file, resolved
from dhd.data.images.skipping import warn_skipped
from dhd.data.sets.files import Files
from dhd.data.sets.folders import Folder, list_folder, refuse_mixed_splits, split_names
from dhd.data.sets.opened import Opened
from dhd.data.tables.class_names import classes_in
from dhd.data.tables.listings import read_text
from dhd.errors import DhdError

_CLASS_FILES = "data.yaml", "dataset.yaml", "data.yml", "classes.txt", "obj.names", "classes.names", "_darknet.labels"
_LAST_LABELS = re.compile(r"(.*/|)labels(?=/)")
_LINE = re.compile(r"\d+(\.0+)?(\s+-?[\d.]+(e-?\d+)?){4,}")
_SHARE = re.compile(r"-?[01]?(\.\d*)?|.*e-\d+")
# A detector's boxes overshoot the image a little.
_MOST_RELATIVE = 1.5


class Yolo(NamedTuple):
    """The folder with the `texts`, and the images that they may be about."""

    folder: Place
    texts: list[str]
    images: Folder


def find_yolo(folder: Folder, files: Files) -> Yolo | None:
    """If the folder has such text files. Their images are in it, or under the root, or in its twin named images."""
    texts = [name for name in folder.others if name.endswith(".txt") and PurePosixPath(name).name not in _CLASS_FILES]
    if files.boxes == "none" or not texts or folder.tables:
        return None
    images = folder
    if not folder.names:
        parts = str(resolved(folder.path)).replace("\\", "/").split("/")[::-1]
        if not files.root and "labels" not in parts:
            return None
        inner = [] if files.root else parts[: parts.index("labels")][::-1]
        twin = files.root_place or resolved(folder.path / "/".join([*[".."] * (len(inner) + 1), "images", *inner]))
        if not twin.is_dir():
            raise DhdError(
                f"{folder.path} holds no images, and there is no {twin}. Say where they are with --root DIR."
            )
        images = list_folder(twin)
    stems = set(map(_stem, images.names))
    # Lists, licences and captions lie about too.
    paired = [name for name in texts if _image_stem(name, stems) in stems]
    lines = (line for name in paired for line in read_text(folder.path / name).strip().splitlines()[:1])
    if not _LINE.fullmatch(first := next(lines, "").strip()):
        return None
    # Other tools leave numbers in pixels among the images.
    if images is folder and not all(map(_SHARE.fullmatch, first.split()[1:5])):
        return None
    beside = images is folder and any(_stem(name) in stems for name in paired)
    if beside and not files.boxes and _has_class_folders(folder):
        warnings.warn(
            f"{folder.path}: whole images are read. For the boxes beside them, give --boxes cxcywh.", stacklevel=1
        )
        return None
    places = {PurePosixPath(name).parent for name in paired}
    return Yolo(folder.path, [name for name in texts if PurePosixPath(name).parent in places], images)


def open_yolo(yolo: Yolo, files: Files) -> Opened:
    """One crop for each line, in the order of the files."""
    places: dict[str, list[int]] = {}
    for index, name in enumerate(yolo.images.names):
        places.setdefault(_stem(name), []).append(index)
    classes, seen, has_outlines = list[int](), set[int](), cache(lambda: _has_outlines(yolo))

    def boxes() -> Iterator[tuple[int, Region]]:
        for name in yolo.texts:
            found, text = places.get(_image_stem(name, places), []), read_text(yolo.folder / name)
            if len(found) == 1:
                seen.add(found[0])
                for label, region in _boxes(yolo.folder / name, text, has_outlines):
                    classes.append(label)
                    yield found[0], region
            elif found or _LINE.match(text.strip()):
                both = " or ".join(yolo.images.names[index] for index in found)
                fault = DhdError(f"{yolo.folder / name} {f'could be about {both}' if found else 'has no image'}.")
                if not files.skip_bad:
                    raise DhdError(f"{fault}{SKIP_ADVICE}")
                warn_skipped([fault])

    def labels(partly: bool) -> list[str]:
        refuse_mixed_splits(yolo.folder, {name.rpartition("/")[0] for name in yolo.texts}, "such as labels/train")
        file = next(filter(is_file, class_files(yolo)), None)
        return label_names(classes, str(file or yolo.folder), classes_in(file) if file else None)

    crops = Crops(ImageFiles(str(yolo.folder), yolo.images.path, yolo.images.names), boxes())
    if not len(crops):
        raise DhdError(f"{yolo.folder}: its label files have no boxes. --boxes none reads whole images.")
    if yolo.images.path == yolo.folder and (bare := len(yolo.images.names) - len(seen)):
        doubt = f"its text files are read as YOLO's boxes, and {bare:,} image(s) without one are left out"
        warnings.warn(f"{yolo.folder}: {doubt}. --boxes none reads whole images.", stacklevel=1)
    return Opened(crops, labels)


def class_files(yolo: Yolo) -> list[Place]:
    """Where the classes may be named: from beside the text files to two folders above the one that was given."""
    inner = [yolo.folder / str(above) for above in PurePosixPath(yolo.texts[0]).parents]
    folders = *inner, *(resolved(yolo.folder / above) for above in ("..", "../.."))
    return [folder / name for folder in folders for name in _CLASS_FILES]


def _has_class_folders(folder: Folder) -> bool:
    return len({name.partition("/")[0] for name in folder.names if "/" in name}) > 1 and not split_names(folder)


def _has_outlines(yolo: Yolo) -> bool:
    """Key points look the same, and only a data set's YAML file tells them apart."""
    file = next((one for one in class_files(yolo) if one.suffix in (".yaml", ".yml") and is_file(one)), None)
    return file is not None and "kpt_shape" not in read_text(file)


def _boxes(path: Place, text: str, has_outlines: Callable[[], bool]) -> Iterator[tuple[int, Region]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            label, *box = map(float, line.split())
        except ValueError:
            label, box = -1, []
        if len(box) >= 6 and len(box) % 2 == 0 and has_outlines():
            low, high = np.reshape(box, (-1, 2)).min(0), np.reshape(box, (-1, 2)).max(0)
            box = [*((low + high) / 2).tolist(), *(high - low).tolist()]
        # A detector may add its confidence.
        if not (
            label >= 0 and label.is_integer() and len(box) in (4, 5) and all(abs(one) <= _MOST_RELATIVE for one in box)
        ):
            raise DhdError(
                f"{path}, line {number}: {line.strip()[:80]!r} is not a class's number and a box's centre and size, "
                "from 0 to 1. Key points are not read, and outlines need a data.yaml. --boxes none reads whole images."
            )
        yield int(label), Region.of("cxcywh", box[:4], relative=True)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _image_stem(text: str, stems: Container[str]) -> str:
    """An image is beside its text, or in images where that is in labels."""
    return _stem(text) if _stem(text) in stems else _LAST_LABELS.sub(r"\1images", _stem(text), count=1)
