"""Tables as JSON: one record a line, a list of records such as Label Studio's tasks, or labels by image."""

import json
import re
from typing import Any

from dhd.data.images.labels import label_names
from dhd.data.images.places import Place
from dhd.data.tables.cells import as_text
from dhd.data.tables.coco import coco_records, is_coco
from dhd.data.tables.columns import Columns, Row, Table, image_column, no_image_column
from dhd.data.tables.label_studio import is_task, questions, task_columns
from dhd.errors import DhdError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def read_json_table(path: Place, text: str, columns: Columns) -> tuple[Table, Columns]:
    """The table, and the columns to read. The labels of annotated tasks are the answers to their one question."""
    records = _records(path, text, columns.boxes)
    if records and all(map(is_task, records.values())):
        try:
            asked = questions(list(records.values()))
            records = {where: task_columns(task) for where, task in records.items()}
        except (AttributeError, KeyError, TypeError) as error:
            raise DhdError(f"{path}: its annotations are not as Label Studio exports them ({error!r}).") from error
        if columns.label is None and len(asked) < 2:
            question = min(asked, default="choice")
            records = {where: _answered(record, question) for where, record in records.items()}
            columns = columns._replace(label=question)
    return table_of(path, records, columns), columns


def table_of(path: Place, records: dict[str, dict[str, Any]], columns: Columns) -> Table:
    """From records, each under where it is."""
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [Row(where, [_cell(record.get(key)) for key in header]) for where, record in records.items()]
    if not (found := image_column(header, rows, columns.image, by_content=True)):
        raise no_image_column(path, header)
    return Table(path, header, rows, found.position, columns.boxes)


def _answered(record: dict[str, Any], question: str) -> dict[str, Any]:
    """An imported column of the question's name is not an answer."""
    return record if isinstance(record.get(question), dict) else record | {question: None}


def _records(path: Place, text: str, boxes: str | None) -> dict[str, dict[str, Any]]:
    if path.suffix.lower() == ".json" or text.lstrip().startswith("["):
        whole = _parse(str(path), text)
        if is_coco(whole):
            return coco_records(path, whole, boxes)
        whole = _by_image(path, whole) if isinstance(whole, dict) else whole
        if not isinstance(whole, list):
            raise DhdError(f'{path} is not a list of records, such as [{{"image": "a.jpg", "label": "cat"}}].')
        records = {f"record {number}": record for number, record in enumerate(whole, start=1)}
    else:
        lines = {
            f"line {number}": line for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1) if line.strip()
        }
        records = {where: _parse(f"{path}, {where}", line) for where, line in lines.items()}
    if odd := next((where for where, record in records.items() if not isinstance(record, dict)), None):
        raise DhdError(f'{path}, {odd}: is not a record, such as {{"image": "a.jpg", "label": "cat"}}.')
    return records


def _by_image(path: Place, whole: dict[str, Any]) -> list[dict[str, Any]] | None:
    """From a label or a record under each image's name. FiftyOne's are under `labels`, and index `classes`."""
    entries, classes = (whole["labels"], whole.get("classes")) if "labels" in whole else (whole, None)
    if not isinstance(entries, dict) or (entries is whole and any(isinstance(one, list) for one in whole.values())):
        return None
    records = [{"image": name} | (one if isinstance(one, dict) else {"label": one}) for name, one in entries.items()]
    for record in records if classes else ():
        if isinstance(record.get("label"), int):
            (record["label"],) = label_names([record["label"]], f"{path}, {record['image']}", classes)
    return records


def _parse(origin: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DhdError(f"{origin} is not valid JSON: {error}.") from error


def _cell(value: Any) -> str:
    """The value as a CSV export would have it."""
    if isinstance(value, str):
        return as_text(value) if value.strip() else ""
    if value is None or value != value:  # pandas writes a missing value as NaN.
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, int | float | list | dict):  # Parquet has decimals.
        return as_text(str(value))
    return json.dumps({"choices": value} if isinstance(value, list) else value, default=str)
