"""Label Studio's ways of writing an image's place and its labels."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

_LOCAL_FILE = re.compile(r"(?:https?://[^/]+)?/data/local-files/?\?d=(.+)")
_REMOTE_FILE = re.compile(r"(?:(?:https?|s3|gs|azure-blob)://[^/]+|(?=/data/upload/\d+/))(/[^?]+)(?:\?.*)?")
_UPLOAD_MARK = re.compile(r"(?<![^/])[0-9a-f]{8}-(?=[^/]+\Z)")


def linked_path(link: str) -> str:
    """The path within a link to an image. Nothing is ever fetched. Other text stays as it is."""
    match = _LOCAL_FILE.fullmatch(link) or _REMOTE_FILE.fullmatch(link)
    return unquote(match[1], errors="surrogateescape") if match else link


def before_upload(path: str) -> str:
    """The path without the eight hex digits that an upload puts before a file's name."""
    return _UPLOAD_MARK.sub("", path)


def choices(cell: str) -> tuple[str, ...]:
    """The labels in a cell. Several are written as `{"choices": [...]}`."""
    if cell.startswith('{"choices"'):
        with suppress(ValueError, TypeError):
            return tuple(map(str, json.loads(cell)["choices"]))
    return (cell,) if cell else ()


def is_task(record: dict[str, Any]) -> bool:
    """Whether a JSON record is a task of a full export."""
    return isinstance(record.get("data"), dict)


def task_columns(task: dict[str, Any]) -> dict[str, Any]:
    """A task's data, with what its annotators chose for each question. Predictions are no labels."""
    answers: dict[str, list[str]] = {}
    for annotation in task.get("annotations") or []:
        for result in [] if annotation.get("was_cancelled") else annotation["result"]:
            if "choices" in result["value"]:
                answers.setdefault(str(result.get("from_name") or "choice"), []).extend(result["value"]["choices"])
    return task["data"] | {question: {"choices": list(dict.fromkeys(chosen))} for question, chosen in answers.items()}


def questions(tasks: list[dict[str, Any]]) -> set[str]:
    """The names of the questions that were answered."""
    return {name for task in tasks for name in task_columns({**task, "data": {}})}
