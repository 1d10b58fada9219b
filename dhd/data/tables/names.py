"""The names that people give to the columns, keys and arrays that hold images and labels."""

import re
from collections.abc import Sequence

# In order of preference, without case, spaces or punctuation.
IMAGE_NAMES = (
    *("path", "filepath", "imagepath", "imgpath"),
    *("file", "filename", "imagefile", "imagename", "image", "img", "images", "pixelvalues"),
)
ID_NAMES = ("imageid", "imgid", "idcode", "id", "name")
LABEL_NAMES = (
    *("label", "class", "classname", "labelname", "category", "target"),
    *("labels", "choice", "classid", "labelid", "categoryid", "diagnosis", "species", "breed"),
)


def named(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The positions of the `wanted` among `names`, in order of preference."""
    plain = list(map(_plain, names))
    return [position for name in map(_plain, wanted) for position, found in enumerate(plain) if found == name]


def words(name: str) -> list[str]:
    """The words and numbers of a name such as `x_train` or `trainImages2`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
