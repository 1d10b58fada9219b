"""Where data lies: at a path, or at a URL that fsspec knows. A URL's secrets go to fsspec, and nowhere else."""

import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias
from urllib.parse import quote, unquote

from dhd.errors import DhdError

_SCHEME = re.compile(r"(?:\w+::)*([A-Za-z][\w+.-]+)://")
# People paste passwords with an @ or a / in them. A number and a / after the colon are a port and a path.
_USER = re.compile(r"(?<=://)(?:[^/@:\[]*:(?!\d+[/?]|/).*|[^/?]*)@", re.DOTALL)
_QUERY = re.compile(r"(://[^?]*)\?.*", re.DOTALL)
WEB_SCHEMES = "http", "https"
_BYTES_AT_ONCE = 2**22


def scheme_of(given: object) -> str:
    """Such as "s3", and empty for anything that is no URL."""
    return found[1].lower() if isinstance(given, str) and (found := _SCHEME.match(given)) else ""


def without_secrets(text: str) -> str:
    """A URL without its user, password and query. A path stays as it is."""
    return _QUERY.sub(r"\1", _USER.sub("", text)) if "://" in text else text


@dataclass(frozen=True, order=True, repr=False)
class Url:
    """The place `inside` a folder at the `given` URL, with what dhd uses of `Path`. As text it has no secrets."""

    given: str
    inside: str = ""

    def __str__(self) -> str:
        return self._joined(without_secrets(self.given), self.inside)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, name: str) -> "Url":
        return replace(self, inside=posixpath.normpath(posixpath.join(self.inside, name)))

    @property
    def name(self) -> str:
        """The last part, which is empty for a host or a bucket."""
        return PurePosixPath(str(self).partition("://")[2].partition("/")[2]).name

    @property
    def suffix(self) -> str:
        """That of its `name`."""
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "Url":
        """The folder that it is in."""
        return self / ".."

    def absolute(self) -> "Url":
        """It is already."""
        return self

    def is_file(self) -> bool:
        """Whether there is one. A server that refuses to say is an error."""
        return self._info().get("type") == "file" and not self._is_web_folder()

    def is_dir(self) -> bool:
        """A web server does not tell, so there a folder's URL has no extension."""
        return self._is_web_folder() or self._info().get("type") == "directory"

    def size(self) -> int | None:
        """In bytes, if that is known."""
        return self._info().get("size")

    def read_bytes(self) -> bytes:
        """The whole file, in one request."""
        with self._reached() as (system, key):
            return system.cat_file(key)

    def read_part(self, start: int, end: int) -> bytes:
        """Those bytes, or from a server that sends no parts the whole file."""
        with self._reached() as (system, key):
            return system.cat_file(key, start=start, end=end)

    def open(self, mode: str = "rb", buffering: int = _BYTES_AT_ONCE) -> IO[bytes]:
        """A file that fetches the parts that are read."""
        if (size := self.size()) is None:
            return io.BytesIO(self.read_bytes())
        return io.BufferedReader(_Fetching(self, size), max(1, buffering))

    def names(self) -> list[str]:
        """Every file under this folder, relative to it."""
        with self._reached() as (system, key):
            found, start = system.find(key), key.partition("?")[0].rstrip("/") + "/"
        # Some tools make an empty object for each folder.
        names = [name.removeprefix(start) for name in found if name.startswith(start) and not name.endswith("/")]
        return [unquote(name) for name in names if "?" not in name] if scheme_of(key) in WEB_SCHEMES else names

    def reason(self, error: BaseException) -> str:
        """Why it could not be read. Libraries quote any piece of a URL, so for one with secrets they are not quoted."""
        if status := getattr(error.__cause__ or error, "status", None):
            return f"the server answered {status}"
        if isinstance(error, FileNotFoundError):
            return "the server cannot be reached" if isinstance(error.__cause__, OSError) else "no such file"
        is_public = without_secrets(self.given) == self.given
        return (is_public and without_secrets(str(error)).rstrip(".")) or type(error).__name__

    def _is_web_folder(self) -> bool:
        return scheme_of(self.given) in WEB_SCHEMES and not self.suffix

    def _info(self) -> dict[str, Any]:
        with self._reached() as (system, key):
            try:
                return system.info(key)
            except FileNotFoundError as error:
                # fsspec's web client calls every failure a missing file.
                if scheme_of(self.given) in WEB_SCHEMES and getattr(error.__cause__, "status", None) != 404:
                    raise
                return {}

    @contextmanager
    def _reached(self) -> Iterator[tuple[Any, str]]:
        try:
            system, key = _system(self.given)
            if scheme_of(key) in WEB_SCHEMES:
                start, mark, query = key.partition("?")
                yield system, self._joined(start, quote(self.inside)) + mark + query
            else:
                yield system, self._joined(key, self.inside)
        except ImportError as error:
            needs = f"{error.name or 'one more package'} ({error})"
            raise DhdError(f"{self} needs {needs}. For s3:// and https://, pip install s3fs.") from None
        except Exception as error:  # Each file system has its own types.
            raise DhdError(f"{self} cannot be read: {self.reason(error)}.") from None

    @staticmethod
    def _joined(start: str, inside: str) -> str:
        """An absolute path begins at the host or the bucket, and no path leads above that."""
        if not inside:
            return start
        scheme, mark, rest = start.rpartition("://")
        host, _, path = rest.partition("/")
        return scheme + mark + host + posixpath.normpath(posixpath.join("/", path, inside)).rstrip("/")


class _Fetching(io.RawIOBase):
    """fsspec's own files would raise errors that quote the whole URL."""

    def __init__(self, url: Url, size: int) -> None:
        self._url, self._size, self._position, self._whole = url, size, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, min(self._size, self._position + len(buffer))
        if start >= end:
            return 0
        part = self._whole or self._url.read_part(start, end)
        if len(part) == self._size:
            self._whole, part = part, part[start:end]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


@dataclass(frozen=True)
class Held:
    """A file's `content` in memory, with what decoding uses of `Path`."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    def is_file(self) -> bool:
        return True

    def read_bytes(self) -> bytes:
        return self.content

    def open(self, mode: str = "rb") -> IO[bytes]:
        return io.BytesIO(self.content)


Place: TypeAlias = Path | Url
File: TypeAlias = Place | Held


def is_file(place: Place) -> bool:
    """For a guess at where something may be. It never raises."""
    with suppress(DhdError, OSError, ValueError):
        return place.is_file()
    return False


def resolved(place: Place) -> Place:
    """Absolute and without `..`. A link keeps its own name."""
    return place if isinstance(place, Url) else Path(os.path.abspath(place))  # noqa: PTH100


def place_of(given: str | os.PathLike[str] | Url) -> Place:
    """The path or the URL."""
    if isinstance(given, Url):
        return given
    if scheme_of(given) == "file":
        given = str(given).partition("://")[2]
    return Url(str(given)) if scheme_of(given) else Path(given).expanduser()


@lru_cache(maxsize=64)
def _system(url: str) -> tuple[Any, str]:
    import fsspec

    # A listing that is kept would hide the files that come later.
    return fsspec.url_to_fs(url, **{} if scheme_of(url) in WEB_SCHEMES else {"use_listings_cache": False})
