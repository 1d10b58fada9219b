"""What the kinds of shard share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any


class Shard(ABC):
    """A file that holds `count` image files. It keeps nothing open, so it can be pickled."""

    count: int
    has_boxes = False

    @abstractmethod
    def name(self, row: int) -> str:
        """What tells that image from the shard's others. It never raises."""

    @abstractmethod
    def start_for(self, row: int) -> int:
        """The nearest row, up to this one, at which reading can begin."""

    @abstractmethod
    def contents(self, start: int) -> Iterator[bytes]:
        """The image files from that row on, for as far as is handy."""

    @abstractmethod
    def records(self) -> list[dict[str, Any]]:
        """What else it says of each image."""
