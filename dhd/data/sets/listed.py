"""The images that a list of files stands for: the files, their frames, or the parts of them that it names."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dhd.data.images.crops import Crops
from dhd.data.images.files import ImageFiles
from dhd.data.images.formats import VIDEO_SUFFIXES
from dhd.data.images.frames import VideoFrames
from dhd.data.images.image_set import ImageSet, Joined
from dhd.data.images.parts import Region, parts_of
from dhd.data.shards.images import Shards
from dhd.errors import DhdError


def listed_images(files: ImageFiles) -> ImageSet:
    """One image for each name: that file, or the frame, the shard's row or the box that follows its #."""
    if all(parts_of(name).file == name for name in map(files.name, range(len(files)))):
        return files
    names = [parts_of(files.name(row)) for row in range(len(files))]
    firsts = {name.file: row for row, name in reversed(list(enumerate(names)))}
    plain = files.chosen(list(firsts.values()), list(firsts))
    places, sets = {file: at for at, file in enumerate(firsts)}, list[ImageSet]([plain])
    holders = [at for at, row in enumerate(firsts.values()) if names[row].file != names[row].image and plain.exists(at)]
    videos = [at for at in holders if _is_video(plain.name(at))]
    shards = [at for at in holders if not _is_video(plain.name(at))]
    if shards:
        sets.append(rows := Shards(plain.chosen(shards)))
        places |= {rows.name(index): len(plain) + index for index in range(len(rows))}
    if videos:
        start, numbers = sum(map(len, sets)), {plain.name(at): number for number, at in enumerate(videos)}
        sets.append(frames := VideoFrames(plain.chosen(videos), None))
        for name in (name for name in names if name.file in numbers and name.file != name.image):
            if (index := frames.index_at(numbers[name.file], name.image.rpartition("=")[2])) is not None:
                places[name.image] = start + index
    wholes = _joined(files.origin, sets)
    if lost := next((name for name in names if name.image not in places and plain.exists(places[name.file])), None):
        raise DhdError(f"{files.origin} lists {lost.image}, but {plain.path(places[lost.file])} has no such image.")
    return cropped(wholes, [places.get(name.image, places[name.file]) for name in names], [one.region for one in names])


def cropped(wholes: ImageSet, indices: list[int], regions: Sequence[Region | None]) -> ImageSet:
    """Those images, or those regions of them."""
    return Crops(wholes, zip(indices, regions, strict=True)) if any(regions) else wholes.subset(indices)


def with_frames(files: ImageFiles, every: float | None) -> tuple[ImageSet, range | np.ndarray]:
    """The same, but a whole video gives its frames. With them comes the row of `files` that each image is from."""
    videos = [row for row in range(len(files)) if _is_video(files.name(row))]
    if not videos:
        return listed_images(files), range(len(files))
    if twice := next((name for name, count in Counter(map(files.name, videos)).items() if count > 1), None):
        raise DhdError(
            f"{files.origin} lists {twice} more than once, and each row stands for all of its frames. "
            f"For one frame, add its time in seconds, as in {twice}#t=12.4."
        )
    frames, others = VideoFrames(files.chosen(videos), every), sorted(set(range(len(files))) - set(videos))
    rows = np.concatenate([np.repeat(videos, frames.counts), np.array(others, int)])
    if not others:
        return frames, rows
    order = rows.argsort(kind="stable")
    return _joined(files.origin, [frames, listed_images(files.chosen(others))]).subset(order), rows[order]


def _is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def _joined(origin: str, sets: list[ImageSet]) -> ImageSet:
    joined = Joined(sets)
    joined.origin = origin
    return joined
