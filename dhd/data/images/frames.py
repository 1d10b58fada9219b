"""The frames of video files, as images."""

import hashlib
import pickle
import threading
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from dhd.data.images.decoding import unreadable
from dhd.data.images.encoded import SKIP_ADVICE
from dhd.data.images.extras import require
from dhd.data.images.files import ImageFiles
from dhd.data.images.image_set import ImageSet, Moment
from dhd.data.images.spool import Spool
from dhd.data.images.video import Player, Timeline, upright
from dhd.errors import DhdError
from dhd.progress import track

# Some formats round a frame's time to a millisecond.
_ROUNDING = 0.0005
_END = "end"


def slot_of(seconds: Any, every: float) -> Any:
    """Which stretch of `every` seconds a time lies in. The first frame of each is taken."""
    return (seconds + _ROUNDING) // every


def is_cut_off_end(name: str) -> bool:
    """Whether it is the name of the image that stands for a video's fault."""
    return name.endswith(f"#t={_END}")


class VideoFrames(ImageSet):
    """The frames of `videos`, or one for `every` so many seconds. `counts` says how many each video has.

    A video's fault is one more image after its good frames, which cannot be read.
    """

    def __init__(self, videos: ImageFiles, every: float | None) -> None:
        super().__init__(videos.origin)
        require("av", videos.path(0), "a video")
        self._videos, self._digests = videos, dict[int, bytes]()
        self._lines = [
            _sampled(Timeline.of(videos.path(at)), every) for at in track(range(len(videos)), "Listing frames")
        ]
        self.counts = [len(line.stamps) + bool(line.fault) for line in self._lines]
        self._starts = list(accumulate(self.counts, initial=0))
        self._spool, self._lock, self._next = Spool(len(self)), threading.Lock(), 0
        self._player: Player | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_player": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __len__(self) -> int:
        return self._starts[-1]

    def name(self, index: int) -> str:
        """The file, and the seconds since its first frame."""
        video, frame = self._locate(index)
        line = self._lines[video]
        if frame == len(line.stamps):
            return f"{self._videos.name(video)}#t={_END}"
        return f"{self._videos.name(video)}#t={(line.stamps[frame] - line.stamps[0]) * line.unit:.3f}"

    def index_at(self, video: int, time: str) -> int | None:
        """The frame that is nearest to the `time` in a name. None for one that is after the end, or is no time."""
        line, start = self._lines[video], self._starts[video]
        if time == _END or not len(line.stamps):
            return start + len(line.stamps) if line.fault else None
        try:
            stamp = line.stamps[0] + float(time) / line.unit
        except ValueError:
            return None
        after = min(int(line.stamps.searchsorted(stamp)), len(line.stamps) - 1)
        earlier, later = line.stamps[[max(0, after - 1), after]]
        if stamp - later > later - earlier + _ROUNDING / line.unit:
            return start + len(line.stamps) if line.fault else None
        return start + after - bool(stamp - earlier < later - stamp and after)

    def moment(self, index: int) -> Moment:
        video, stamp = self._stamp(index)
        return Moment(str(self._videos.path(video)), stamp)

    def has_frames(self) -> bool:
        return True

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """Frames that are asked for out of order are kept, with those that had to be decoded on the way."""
        video, stamp = self._stamp(index)
        if (kept := self._spool.get(index)) is not None:
            return pickle.loads(kept)
        with self._lock:
            file, line = self._videos.path(video), self._lines[video]
            if self._player is None or self._player.file != file:
                self._player = Player(file, line.keys)
            jumps, self._next, pixels = index != self._next, index + 1, None
            for frame in self._player.up_to(stamp):
                passed = int(line.stamps.searchsorted(frame.pts))
                if frame.pts == stamp:
                    pixels = upright(frame)
                if jumps and line.stamps[passed] == frame.pts and self._starts[video] + passed not in self._spool:
                    self._spool.put(self._starts[video] + passed, pickle.dumps(upright(frame)))
        if pixels is None:
            raise DhdError(f"{file}: the frame {self.name(index).rpartition('#')[2]} is damaged.{SKIP_ADVICE}")
        return pixels

    def _content(self, index: int) -> bytes:
        """The file and the frame's place in it, which takes no decoding."""
        video, stamp = self._stamp(index)
        if video not in self._digests:
            try:
                with self._videos.path(video).open("rb") as file:
                    self._digests[video] = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
            except OSError as error:
                raise unreadable(str(self._videos.path(video)), error) from error
        return self._digests[video] + str(stamp).encode()

    def _locate(self, index: int) -> tuple[int, int]:
        video = bisect_right(self._starts, index) - 1
        return video, index - self._starts[video]

    def _stamp(self, index: int) -> tuple[int, int]:
        video, frame = self._locate(index)
        if frame == len((line := self._lines[video]).stamps):
            raise DhdError(f"{line.fault}{SKIP_ADVICE * (len(self) > 1)}")
        return video, int(line.stamps[frame])


def _sampled(line: Timeline, every: float | None) -> Timeline:
    if not every:
        return line
    return replace(line, stamps=line.stamps[np.unique(slot_of(line.seconds, every), return_index=True)[1]])
