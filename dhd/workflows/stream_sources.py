"""The labelled images that a stream's learners replay: the memory, or one or several sources."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch.utils.data import Dataset

from dhd.data import Data, Files, LabelledImages
from dhd.data.batch import Feed
from dhd.data.files import ImageFiles
from dhd.model.model import Model
from dhd.training.runtime import Runtime
from dhd.workflows.replay import adaptation_feed


def several_sources(source: Data | Sequence[Data] | None) -> list[Data]:
    """A list whose entries are paths, or pairs of many images and their labels, is several sources."""
    if source is None:
        return []
    return list(source) if isinstance(source, list) and all(map(_is_set, source)) else [source]


def source_feeds(
    model: Model, sources: Sequence[LabelledImages | None], runtime: Runtime, *, frozen: bool, unused: bool
) -> list[Feed]:
    """One for each of `sources`, or else for the memory. None has a target, which lies nowhere to be drawn from."""
    no_images, no_embeddings = ImageFiles("the stream", Path(), []), model.statistics.mean[:0] if frozen else None
    feeds = [adaptation_feed(model, no_images, no_embeddings, source, runtime) for source in sources or [None]]
    return [replace(feed, labels=feed.labels[:0]) for feed in feeds] if unused else feeds


def _is_set(entry: object) -> bool:
    if isinstance(entry, tuple) and len(entry) == 2:
        return isinstance(entry[1], list | tuple | range) or getattr(entry[1], "ndim", 0) > 0
    return isinstance(entry, str | os.PathLike | Files | LabelledImages | Dataset)
