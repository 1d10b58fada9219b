"""Decoding a video file with PyAV: when its frames are, and any one of them."""

import weakref
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, dropwhile
from typing import Any

import numpy as np

from dhd.data.images.decoding import check_size, unreadable
from dhd.data.images.places import Place
from dhd.errors import DhdError

# FFmpeg's other formats include playlists, which would have it open whatever they name.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf"
# These say how long they are. The others' length is estimated from what is there.
_OF_KNOWN_LENGTH = "mov", "matroska"
_SECONDS_OF_SLACK = 0.25
_TRANSPORT_PACKETS = 188, 192, 204


def upright(frame: Any) -> np.ndarray:
    """uint8 `[H, W, 3]`, turned and mirrored as a player shows it."""
    check_size(frame.height, frame.width, "A video's frame")
    pixels = frame.to_ndarray(format="rgb24")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        # The pixel at (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.array(pixels, order="C")


def frames_in(packets: Iterator[Any]) -> Iterator[Any]:
    """The sound frames. Damage spoils all that follow it, up to the next key frame."""
    import av

    is_lost = is_smeared = False
    for packet in packets:
        is_lost = packet.is_corrupt or (is_lost and not packet.is_keyframe)
        try:
            # The last packet is empty, and brings out the frames that the decoder holds.
            frames = [] if is_lost and packet.size else packet.decode()
        except av.InvalidDataError:
            frames, is_lost = [], True
        for frame in frames:
            if not (is_smeared := frame.is_corrupt or (is_smeared and not frame.key_frame)):
                yield frame


@dataclass(frozen=True)
class Timeline:
    """The `stamps` of a video's frames and of its `keys`, from which decoding can start, in `unit` seconds.

    A video that is cut off, or cannot be opened, has a `fault` after those frames.
    """

    stamps: np.ndarray
    keys: np.ndarray
    unit: float = 1.0
    fault: str = ""

    @property
    def seconds(self) -> np.ndarray:
        """From the first frame on."""
        return (self.stamps - self.stamps[:1]) * self.unit

    @classmethod
    def of(cls, file: Place) -> "Timeline":
        """Reads the whole file, and decodes nothing."""
        try:
            with _opened(file) as (container, stream):
                return cls._scanned(file, container, stream)
        except DhdError as fault:
            return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), fault=str(fault))

    @classmethod
    def _scanned(cls, file: Place, container: Any, stream: Any) -> "Timeline":
        import av

        stamps, keys, end, is_cut, last_is_broken = array("q"), array("q"), 0.0, False, False
        try:
            for packet in container.demux():
                if not packet.size or packet.pts is None:
                    continue
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                is_cut = packet.is_corrupt
                if packet.stream is stream:
                    keys.extend([packet.pts] * packet.is_keyframe)
                    # A recording may begin with frames that depend on what came before it.
                    stamps.extend([packet.pts] * (bool(keys) and packet.pts >= keys[0] and not packet.is_discard))
                    last_is_broken = is_cut and stamps[-1:].tolist() == [packet.pts]
        except av.FFmpegError:
            is_cut = True
        if not stamps:
            raise DhdError(f"{file} is cut off, or has no frame that can be read.")
        if (np.diff(keys) <= 0).any():
            raise DhdError(f"{file}: its clock jumps back. Mend it with ffmpeg -i IN -c copy OUT.mkv.")
        frames, unit = np.unique(stamps[: len(stamps) - last_is_broken]), float(stream.time_base)
        if container.format.name.startswith(_OF_KNOWN_LENGTH) and container.duration:
            is_cut |= (
                container.duration / av.time_base - end > _SECONDS_OF_SLACK + np.diff(frames).max(initial=0) * unit
            )
        if container.format.name == "mpegts":
            is_cut |= all(container.size % size for size in _TRANSPORT_PACKETS)
        fault = f"{file} is cut off after {len(frames):,} frames, at {(max(stamps) - min(stamps)) * unit:.1f} s."
        return cls(frames, np.array(keys), unit, fault * bool(is_cut))


class Player:
    """An open video, which decodes on from where it is whenever that is nearer than the last key frame."""

    def __init__(self, file: Place, keys: np.ndarray) -> None:
        self.file, self._keys, self._open = file, keys, ExitStack()
        weakref.finalize(self, self._open.close)
        self._container: Any = None
        self._frames: Iterator[Any] = iter(())
        self._frame: Any = None

    def up_to(self, stamp: int) -> Iterator[Any]:
        """The frames on the way to that one, which is the last if it can be decoded."""
        key, current = int(self._keys.searchsorted(stamp, "right")) - 1, self._frame
        self._frame = None
        frames: Iterator[Any]
        with _explained(self.file):
            if current is not None and self._keys[max(0, key - 1)] <= current.pts <= stamp:
                frames = chain([current], self._frames)
            else:
                frames = self._frames = frames_in(self._packets_from(key))
            for frame in frames:
                if frame.pts is not None and frame.pts <= stamp:
                    yield frame
                if frame.pts is not None and frame.pts >= stamp:
                    self._frame = frame
                    return

    def _packets_from(self, key: int) -> Iterator[Any]:
        """Some formats seek only roughly. So it aims one key early, and begins anew if it lands too late."""
        import av

        stamp = self._keys[key]
        for seeks in (True, False) if key else (False,):
            if self._container is None or not seeks:
                self._open.close()
                self._container = None
                self._container, self._stream = self._open.enter_context(_opened(self.file))
            if seeks:
                with suppress(av.FFmpegError):
                    self._container.seek(int(self._keys[key - 1]), stream=self._stream)
            packets = dropwhile(lambda one: not one.is_keyframe or one.pts < stamp, self._container.demux(self._stream))
            if (first := next(packets, None)) is not None and first.pts == stamp:
                return chain([first], packets)
        return iter(())


@contextmanager
def _opened(file: Place) -> Iterator[tuple[Any, Any]]:
    import av

    # A title may be in any encoding.
    options: dict[str, Any] = {"container_options": {"format_whitelist": _FORMATS}, "metadata_errors": "ignore"}
    with _explained(file), file.open("rb") as handle, av.open(handle, "r", **options) as container:
        if (stream := container.streams.best("video")) is None:
            raise DhdError(f"{file} has no pictures.")
        yield container, stream


@contextmanager
def _explained(file: Place) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        raise DhdError(f"{file} is cut off or damaged, or is not a video ({error.strerror}).") from error
    except OSError as error:
        raise unreadable(str(file), error) from error
