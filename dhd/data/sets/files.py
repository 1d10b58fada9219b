"""Stored data, with how to read it."""

import os
from dataclasses import dataclass

from dhd.data.images.places import Place, place_of, without_secrets
from dhd.data.tables.columns import Columns
from dhd.errors import DhdError, check_range

BOX_FORMS = "xyxy", "xywh", "cxcywh", "none"


@dataclass(frozen=True, repr=False)
class Files:
    """A path to data, with how to read it. It goes wherever a path does.

    Attributes:
        path: A path or a URL of data in any form, or a pattern such as `train-*.parquet`.
        root: Where the images of a list or a table are. It takes the place of another machine's
            leading folders. Other kinds of data ignore it.
        skip_bad: Name each broken or missing image in a warning, and go on without it.
        image_column: The column of a table, or the entry of an `.npz`, that holds the images.
        label_column: The one that holds their labels.
        every: The seconds between the frames that are taken from a video. Default: all frames.
        boxes: The form of a table's boxes, where its columns do not tell: "xyxy", "xywh" or "cxcywh". With "none",
            whole images are read.
    """

    path: str | os.PathLike[str]
    root: str | os.PathLike[str] | None = None
    skip_bad: bool = False
    image_column: str | None = None
    label_column: str | None = None
    every: float | None = None
    boxes: str | None = None

    def __post_init__(self) -> None:
        if self.every is not None:
            check_range("every", self.every, 0)
        if self.boxes not in (None, *BOX_FORMS):
            raise DhdError(f"boxes is one of {', '.join(BOX_FORMS)}, not {self.boxes!r}.")

    def __repr__(self) -> str:
        return f"Files({', '.join(f'{name}={without_secrets(str(value))}' for name, value in vars(self).items())})"

    @property
    def place(self) -> Place:
        """Where the `path` leads. As text, it has none of a URL's secrets."""
        if not isinstance(self.path, str | os.PathLike):
            raise DhdError(f"Files takes a path, not {type(self.path).__name__}.")
        if not os.fspath(self.path):
            raise DhdError("The data's path is empty.")
        return place_of(self.path)

    @property
    def root_place(self) -> Place | None:
        """The same for the `root`."""
        return None if self.root is None else place_of(self.root)

    @property
    def columns(self) -> Columns:
        """How to read a table."""
        return Columns(self.image_column, self.label_column, self.boxes)
