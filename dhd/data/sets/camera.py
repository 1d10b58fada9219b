"""A camera's frames as they come, without those that the model has no time for."""

import errno
import re
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from dhd.data.images.conversion import Conversion
from dhd.data.images.extras import require
from dhd.data.images.formats import IMAGE_SUFFIXES, SHARD_SUFFIXES, VIDEO_SUFFIXES
from dhd.data.images.frames import slot_of
from dhd.data.images.image_set import ImageSet
from dhd.data.images.places import WEB_SCHEMES, Place, Url, scheme_of
from dhd.data.images.video import frames_in, upright
from dhd.data.tables.listing_files import LISTING_SUFFIXES
from dhd.errors import DhdError

_LIVE_SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "rtp", "srt", "tcp", "udp"
_STORED = *IMAGE_SUFFIXES, *SHARD_SUFFIXES, *LISTING_SUFFIXES, ".npz"
_SECONDS_OF_PATIENCE, _MOST_WAITING = 15, 32
# These formats have no clock, and FFmpeg makes one up.
_CLOCKLESS = "mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"


def is_camera(place: Place) -> bool:
    """By its scheme. On the web it is what is named as no folder and no stored data, or is a video with no end."""
    if not isinstance(place, Url) or scheme_of(place.given) not in WEB_SCHEMES:
        return isinstance(place, Url) and scheme_of(place.given) in _LIVE_SCHEMES
    if place.suffix.lower() in VIDEO_SUFFIXES:
        return place.size() is None
    return not str(place).endswith("/") and place.suffix.lower() not in _STORED


def camera_name(url: Url) -> str:
    """Some cameras take the password in the path, as in /user=admin&password=x."""
    return re.sub(r"(?<=[^/])/[^/]*=.*", "", str(url))


class Camera:
    """The stream at `url`, or one frame of it for `every` so many seconds."""

    def __init__(self, url: Url, every: float | None, conversion: Conversion) -> None:
        self.identity, self._url, self._every, self._conversion = camera_name(url), url, every, conversion
        require("av", self.identity, "a camera")

    def batches(self, size: int, start: int) -> Iterator[tuple[ImageSet, None]]:
        """The newest frames that have come meanwhile, up to `size`. A fault is raised after the frames before it."""
        line = _Line(min(size, _MOST_WAITING))
        reader = threading.Thread(target=line.fill, args=[self._frames(line.stopped)], name="dhd-camera", daemon=True)
        reader.start()
        try:
            while taken := line.take():
                yield _Frames(self.identity, taken).converted(self._conversion), None
        finally:
            line.stopped.set()
            reader.join(1)
            if line.dropped:
                warnings.warn(
                    f"{self.identity}: dropped {line.dropped:,} of {line.came:,} frames, to keep up.", stacklevel=1
                )
        if line.fault:
            raise line.fault
        if not line.came:
            raise DhdError(f"{self.identity} sent no frame that could be read.")

    def _frames(self, stopped: threading.Event) -> Iterator[tuple[str, Any]]:
        """Each under the time at which it came, which no two share."""
        import av

        # Over UDP, a reader that is late loses parts of frames.
        options, last, slot, first = {"rtsp_flags": "prefer_tcp"}, datetime.fromtimestamp(0, UTC), None, None
        try:
            with av.open(
                self._url.given, "r", container_options=options, metadata_errors="ignore", timeout=_SECONDS_OF_PATIENCE
            ) as container:
                if not container.streams.video:
                    raise DhdError(f"{self.identity} sends no pictures.")
                for frame in frames_in(_packets(container)):
                    if stopped.is_set():
                        return
                    seconds = (
                        time.monotonic() if frame.time is None or container.format.name in _CLOCKLESS else frame.time
                    )
                    first = seconds if first is None else first
                    if self._every and slot == (slot := slot_of(seconds - first, self._every)):
                        continue
                    last = max(datetime.now(UTC), last + timedelta(milliseconds=1))
                    yield f"{self.identity}#t={last.isoformat(timespec='milliseconds')[:-6]}Z", frame
        except av.ExitError:
            raise DhdError(f"{self.identity} has sent nothing for {_SECONDS_OF_PATIENCE} seconds.") from None
        except av.FFmpegError as error:  # Its text has the whole URL.
            raise DhdError(f"{self.identity} cannot be read: {error.strerror}.") from None


def _packets(container: Any) -> Iterator[Any]:
    """A web server ends a stream by hanging up, which FFmpeg takes for a fault."""
    import av

    stream = container.streams.best("video")
    try:
        yield from container.demux(stream)
    except av.FFmpegError as error:
        if error.errno != errno.EIO:
            raise
        # An empty packet brings out the frames that the decoder holds.
        (last := av.Packet()).stream, last.time_base = stream, stream.time_base
        yield last


class _Line:
    """Where up to `room` frames wait. A new one pushes the oldest out."""

    def __init__(self, room: int) -> None:
        self._waiting, self._changed, self._ended = deque[Any](maxlen=room), threading.Condition(), False
        self.stopped, self.came, self.dropped = threading.Event(), 0, 0
        self.fault: Exception | None = None

    def fill(self, frames: Iterator[Any]) -> None:
        try:
            for frame in frames:
                with self._changed:
                    self.came += 1
                    self.dropped += len(self._waiting) == self._waiting.maxlen
                    self._waiting.append(frame)
                    self._changed.notify()
        except Exception as error:  # The thread that takes the frames raises it.
            self.fault = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def take(self) -> list[Any]:
        """All that wait, as soon as there is one. None is left at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            return [self._waiting.popleft() for _ in range(len(self._waiting))]


class _Frames(ImageSet):
    def __init__(self, origin: str, frames: list[tuple[str, Any]]) -> None:
        super().__init__(origin)
        self._names, self._pixels = [name for name, _ in frames], [upright(frame) for _, frame in frames]

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return self._names[index]

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        return self._pixels[index].copy()
