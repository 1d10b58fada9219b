"""What a page calls its model and its data. A page may be passed on, so their folders are left out."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING, cast

from dhd.data.images.places import without_secrets
from dhd.model.predictions import Classifier
from dhd.report.words.text import counted, shortened

if TYPE_CHECKING:
    from dhd.model.model import Model


def model_name(model: Classifier) -> str:
    """Its file, or the backbone of one that was not opened from a file, and its id."""
    name = place_name(model.origin or cast("Model", model).encoder.architecture.name)
    return f"{shortened(name)} (id {model.id})"


def data_name(origin: str, images: int) -> str:
    """Where the images came from, and how many they are."""
    return f"{shortened(place_name(origin))} ({counted(images, 'image')})"


def place_name(origin: str) -> str:
    """A relative path as it was given, and of an absolute one the last part. Several are joined by "and"."""
    places = re.split(r" and (?=[/\\]|\w+:[/\\])", origin)
    return " and ".join(PurePath(one).name if PurePath(one).is_absolute() else without_secrets(one) for one in places)
