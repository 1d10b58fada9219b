"""A tar file in WebDataset's form: the files of one sample stand together, and differ only after the first dot."""

import json
import os
import tarfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import IO, Any

from dhd.data.images.decoding import unreadable
from dhd.data.images.formats import IMAGE_SUFFIXES
from dhd.data.images.junk import is_left_behind
from dhd.data.images.places import Place
from dhd.data.shards.shard import Shard
from dhd.errors import DhdError

_LONGEST_TEXT = 2**20
_TEXT_KINDS = "cls", "cls2", "class", "label", "id", "index", "txt", "text"


class TarShard(Shard):
    """A tar file has no index, so opening it reads every header. The images are the files of the `chosen` kind."""

    def __init__(self, path: Place, chosen: str | None) -> None:
        self._path, self._chosen = path, chosen and chosen.lower().lstrip(".")
        self._offsets, self._sizes, self._name_ends, self._names = array("q"), array("q"), array("q", [0]), bytearray()
        with self._opened() as file:
            for image, _ in self._samples(file):
                self._offsets.append(image.offset_data)
                self._sizes.append(image.size)
                self._names += os.fsencode(image.name.removeprefix("./"))
                self._name_ends.append(len(self._names))
        self.count = len(self._offsets)

    def name(self, row: int) -> str:
        return os.fsdecode(bytes(self._names[self._name_ends[row] : self._name_ends[row + 1]]))

    def start_for(self, row: int) -> int:
        return row

    def contents(self, start: int) -> Iterator[bytes]:
        with self._opened() as file:
            for row in range(start, self.count):
                file.seek(self._offsets[row])
                yield file.read(self._sizes[row])

    def records(self) -> list[dict[str, Any]]:
        """The fields of each sample's `.json` file, and the text of such files as its `.cls`."""
        with self._opened() as file:
            return [self._record(file, members) for _, members in self._samples(file)]

    def _record(self, file: IO[bytes], members: list[tarfile.TarInfo]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for member in members:
            kind = _split(member)[1]
            if member.size > _LONGEST_TEXT or kind.rpartition(".")[2] not in ("json", *_TEXT_KINDS):
                continue
            file.seek(member.offset_data)
            try:
                text = file.read(member.size).decode("utf-8-sig").strip()
                value = json.loads(text) if kind.endswith("json") else text
            except (ValueError, RecursionError) as error:
                raise DhdError(f"{self._path}: {member.name} cannot be read ({error}).") from error
            record = value | record if isinstance(value, dict) else record | {kind.removesuffix(".txt"): value}
        return record

    def _samples(self, file: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, list[tarfile.TarInfo]]]:
        """Each image, and all the files of its sample."""
        for _, group in groupby(self._members(file), lambda member: _split(member)[0]):
            members = list(group)
            images = [one for one in members if self._is_image(one)]
            if len(images) > 1:
                raise DhdError(
                    f"{self._path}: {images[0].name} and {images[1].name} are images of one sample. Choose one kind, "
                    f"as with --image-column {_split(images[0])[1]}. If it is no WebDataset, unpack it."
                )
            yield from ((image, members) for image in images)

    def _is_image(self, member: tarfile.TarInfo) -> bool:
        return _split(member)[1] == self._chosen if self._chosen else member.name.lower().endswith(IMAGE_SUFFIXES)

    def _members(self, file: IO[bytes]) -> Iterator[tarfile.TarInfo]:
        with tarfile.open(fileobj=file, mode="r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.islnk() or member.issym():
                    raise DhdError(f"{self._path}: {member.name} is a link. Unpack the file, or pack it without links.")
                if member.isfile() and not is_left_behind(member.name):
                    yield member
            # Python takes a header that is cut off or damaged for the end.
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no proper end")

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self._path.open("rb") as file:
                yield file
        except tarfile.TarError as error:
            raise DhdError(
                f"{self._path} is cut off, damaged or compressed, or is not a tar file ({error})."
            ) from error
        except OSError as error:
            raise unreadable(str(self._path), error) from error


def _split(member: tarfile.TarInfo) -> tuple[str, str]:
    """Its sample's key, and its kind."""
    kind = member.name.rpartition("/")[2].partition(".")[2]
    return member.name.removesuffix(kind), kind.lower()
