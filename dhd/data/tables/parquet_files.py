"""The columns of a Parquet file, with the class names that Hugging Face keeps in it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dhd.data.images.decoding import unreadable
from dhd.data.images.extras import require
from dhd.data.images.places import Place
from dhd.data.tables.box_columns import box_columns
from dhd.data.tables.names import LABEL_NAMES, named
from dhd.errors import DhdError

_BYTES_AT_ONCE = 2**22


@contextmanager
def opened_parquet(path: Place, footer: Any = None) -> Iterator[Any]:
    """A `ParquetFile` that reads a page at a time, however large its row groups are."""
    require("pyarrow", path, "a Parquet file")
    import pyarrow.parquet

    try:
        with path.open("rb", buffering=0) as file:
            yield pyarrow.parquet.ParquetFile(file, metadata=footer, buffer_size=_BYTES_AT_ONCE, pre_buffer=False)
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise unreadable(str(path), error) from error
        raise DhdError(f"{path} is cut off or damaged, or is not a Parquet file ({str(error).strip('. ')}).") from error


def holds_bytes(kind: Any) -> bool:
    """Whether a column of this type can hold image files: as they are, or as Hugging Face's `bytes` and `path`."""
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and holds_bytes(kind.field("bytes").type)
    return kind in (pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view())


def parquet_records(path: Place) -> list[dict[str, Any]]:
    """Each row's plain values, labels and box. Images and embeddings are not read."""
    import pyarrow

    with opened_parquet(path) as file:
        schema, boxes = file.schema_arrow, box_columns(file.schema_arrow.names)
        wanted = {*named(schema.names, LABEL_NAMES), *(boxes.positions if boxes else ())}
        plain = [at in wanted or not pyarrow.types.is_nested(field.type) for at, field in enumerate(schema)]
        columns = [
            field.name for field, kept in zip(schema, plain, strict=True) if kept and not holds_bytes(field.type)
        ]
        table = file.read(columns)
        # Python's dates hold fewer years and digits than Parquet's.
        kinds = [pyarrow.string() if pyarrow.types.is_temporal(one) else one for one in table.schema.types]
        table = table.cast(pyarrow.schema(zip(table.column_names, kinds, strict=True)))
        records = table.to_pylist() if columns else [{} for _ in range(file.metadata.num_rows)]
    for column, names in _class_names(schema).items():
        for row, record in enumerate(records if column in columns else (), start=1):
            if isinstance(index := record[column], int):
                if index >= len(names):
                    raise DhdError(f"{path}, row {row}: {column} is {index}, but there are only {len(names)} classes.")
                record[column] = names[index] if index >= 0 else None  # A test set's hidden labels are -1.
    return records


def _class_names(schema: Any) -> dict[str, list[str]]:
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
        return {
            name: one["names"] for name, one in features if isinstance(one, dict) and one.get("_type") == "ClassLabel"
        }
    return {}
