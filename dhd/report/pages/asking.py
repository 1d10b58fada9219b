"""The three forms in which `suggest` asks for labels. Each reads back through `--learn-from` once it is filled in."""

import base64
import csv
import hashlib
import io
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from dhd.data import ImageSet
from dhd.data.images.parts import parts_of
from dhd.data.tables.cells import as_text
from dhd.data.tables.csv_files import rows_of
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable, replacing
from dhd.labelling.rows import link_folder
from dhd.report.parts.thumbnails import thumbnail
from dhd.report.words.text import readable

# The side of a picture in a task for Label Studio, and the most pixels that the page gives without loss.
_SIDE, _MOST_LOSSLESS = 1024, 512 * 512
_SHOWN_BY_BROWSERS = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp")


@dataclass(frozen=True)
class Questions:
    """The `images` to label with `classes`, and the index and confidence of the model's guess at each."""

    images: ImageSet
    classes: list[str]
    guesses: list[int]
    confidence: list[float]

    @property
    def names(self) -> list[str]:
        """The images' names in their target."""
        return [self.images.name(index) for index in range(len(self.images))]

    def picture(self, index: int) -> str:
        """One image as a link that holds it."""
        return _link(thumbnail(self.images.read(index), _SIDE))


def check_form(path: StrPath) -> None:
    """Refuse a name that is of no form, cannot be written, or holds somebody's labels."""
    if Path(path).suffix.lower() not in _FORMS:
        raise DhdError(f"{path}: the name must end in .csv, in .json for Label Studio, or in .html for a page.")
    for file in files_of(path):
        check_writable(file)
    if Path(path).is_file() and not _is_unanswered(Path(path)):
        raise DhdError(f"{path}: holds labels or other edits, which would be lost. Give this round another name.")


def _is_unanswered(path: Path) -> bool:
    """Whether it is still in the very form that was written. What cannot be read is not empty."""
    if path.suffix.lower() == ".html":  # Its answers are in the browser.
        return True
    with suppress(OSError, ValueError, TypeError, LookupError, csv.Error):
        text = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            keys = ({*task, *task["data"]} - {"picture"} for task in json.loads(text or "[]"))
            return all(found == {"data", "image", "predictions"} for found in keys)
        rows = [row.cells for row in rows_of(text, ",")]
        return rows[:1] in ([], [["image", "label"]]) and all(cells[1:] == [""] for cells in rows[1:])
    return False


def files_of(path: StrPath) -> list[Path]:
    """What is written for that name. Label Studio's tasks have their labelling configuration beside them."""
    return [Path(path), *([Path(path).with_suffix(".xml")] if Path(path).suffix.lower() == ".json" else [])]


def write_questions(path: StrPath, questions: Questions) -> None:
    """In the form that the name's ending says."""
    for file, text in zip(files_of(path), _FORMS[Path(path).suffix.lower()](questions), strict=True):
        with replacing(file) as draft:
            draft.write_text(text, encoding="utf-8", newline="")


def _table(questions: Questions) -> list[str]:
    text = io.StringIO()
    csv.writer(text).writerows([("image", "label"), *((as_text(name), "") for name in questions.names)])
    return [text.getvalue()]


def _label_studio(questions: Questions) -> list[str]:
    folder, tasks = link_folder(questions.images), []
    # Label Studio serves a folder's files. Any other image, or a part of a file, travels in its task.
    whole = (parts_of(name).file == name and name.lower().endswith(_SHOWN_BY_BROWSERS) for name in questions.names)
    linked = folder and all(whole)
    for index, name in enumerate(questions.names):
        data = {"image": f"/data/local-files/?d={quote(folder + name, errors='surrogateescape')}"}
        guess = {"choices": [questions.classes[questions.guesses[index]]]}
        result = [{"from_name": "choice", "to_name": "image", "type": "choices", "value": guess}]
        prediction = {"model_version": "dhd", "score": round(questions.confidence[index], 4), "result": result}
        data |= {} if linked else {"picture": questions.picture(index)}
        tasks.append({"data": data, "predictions": [prediction]})
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image" if linked else "$picture", zoom="true")
    choices = ElementTree.SubElement(view, "Choices", name="choice", toName="image", choice="single")
    for name in questions.classes:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return [json.dumps(tasks, indent=1) + "\n", ElementTree.tostring(view, "unicode") + "\n"]


def _page(questions: Questions) -> list[str]:
    pixels = map(questions.images.read, range(len(questions.images)))
    pictures = [(_link(*full_picture(one)), _link(thumbnail(one))) for one in pixels]
    key = _hashed([questions.names, questions.classes, [small for _, small in pictures]])
    own = {"cells": list(map(as_text, questions.names)), "key": f"dhd-{key}", "file": saved_name(questions.names)}
    return [asking_page(questions.classes, own, pictures)]


def asking_page(classes: list[str], own: dict[str, Any] | None = None, pictures: Sequence[tuple[str, str]] = ()) -> str:
    """It asks a server for its images, unless it has its `own`, whose `pictures` are full and small."""
    from jinja2 import Environment, PackageLoader

    # The page shows neither the model's guess nor the file's name, which would sway the labels that judge the model.
    content = {"classes": [{"cell": as_text(name), "shown": readable(name)} for name in classes], "own": own}
    template = Environment(loader=PackageLoader("dhd.report"), autoescape=True).get_template("ask.html")
    return template.render(content=content, pictures=pictures)


def full_picture(pixels: np.ndarray) -> tuple[bytes, str]:
    """A file with every pixel, since a scratch may be two wide, and its media type."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    kind = "png" if image.width * image.height <= _MOST_LOSSLESS else "jpeg"
    image.save(file, kind, quality=90, subsampling="4:4:4")
    return file.getvalue(), f"image/{kind}"


def saved_name(names: list[str]) -> str:
    """What the page that asks for those images calls its table, so that no round takes another's name."""
    return f"labels-{_hashed(names)[:6]}.csv"


def _link(content: bytes, kind: str = "image/jpeg") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


_FORMS: dict[str, Callable[[Questions], list[str]]] = {".csv": _table, ".json": _label_studio, ".html": _page}
