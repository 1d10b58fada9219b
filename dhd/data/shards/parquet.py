"""A Parquet file with images in it, as Hugging Face's are."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from dhd.data.images.places import Place, without_secrets
from dhd.data.shards.shard import Shard
from dhd.data.tables.box_columns import box_columns
from dhd.data.tables.columns import column_called
from dhd.data.tables.names import ID_NAMES, IMAGE_NAMES, named
from dhd.data.tables.parquet_files import holds_bytes, opened_parquet, parquet_records
from dhd.errors import DhdError

_ROWS_AT_ONCE = 16


class NoImagesError(DhdError):
    """The file is a table, whose images are elsewhere."""


class ParquetShard(Shard):
    """Opening it reads only its footer. The images are in the `chosen` column, or the one that holds bytes."""

    def __init__(self, path: Place, chosen: str | None) -> None:
        self._path = path
        with opened_parquet(path) as file:
            schema, groups = file.schema_arrow, map(file.metadata.row_group, range(file.num_row_groups))
            self._starts = np.cumsum([0, *(group.num_rows for group in groups)])
        self.count, self.has_boxes = int(self._starts[-1]), bool(box_columns(schema.names))
        field = _image_field(path, schema, chosen)
        inner = [one.name for one in field.type] if field.type.num_fields else []
        self._images = (field.name, "bytes") if inner else (field.name,)
        usual = (schema.field(at) for at in named(schema.names, (*IMAGE_NAMES, "key", *ID_NAMES)))
        beside = next(((one.name,) for one in usual if not (holds_bytes(one.type) or one.type.num_fields)), ())
        self._names = (field.name, "path") if "path" in inner else beside

    def name(self, row: int) -> str:
        """The row's number and any name that it has. Hugging Face drops the folders, so names alone repeat."""
        group = self._group(row)
        names = _names_in(self, group)
        name = names[row - self._starts[group]].as_py() if names else None
        return str(row) if name is None else f"{row}:{without_secrets(str(name))}"

    def start_for(self, row: int) -> int:
        return int(self._starts[self._group(row)])

    def contents(self, start: int) -> Iterator[bytes]:
        with opened_parquet(self._path, _footer_of(self)) as file:
            groups, columns = [self._group(start)], [".".join(self._images)]
            for batch in file.iter_batches(_ROWS_AT_ONCE, groups, columns, use_threads=False):
                yield from (content or b"" for content in _leaf(batch).to_pylist())

    def records(self) -> list[dict[str, Any]]:
        return parquet_records(self._path)

    def _group(self, row: int) -> int:
        return int(self._starts.searchsorted(row, "right")) - 1


@lru_cache(maxsize=8)
def _footer_of(shard: ParquetShard) -> Any:
    with opened_parquet(shard._path) as file:
        return file.metadata


@lru_cache(maxsize=64)
def _names_in(shard: ParquetShard, group: int) -> Any:
    if shard._names:
        with suppress(DhdError), opened_parquet(shard._path, _footer_of(shard)) as file:
            return _leaf(file.read_row_group(group, [".".join(shard._names)], use_threads=False))
    return None


def _leaf(table: Any) -> Any:
    """Its one column, or that column's one field."""
    column = table.column(0)
    return column.flatten()[0] if column.type.num_fields else column


def _image_field(path: Place, schema: Any, chosen: str | None) -> Any:
    fields = schema if chosen is None else [schema.field(column_called(path, schema.names, chosen))]
    if not (found := [field for field in fields if holds_bytes(field.type)]):
        raise NoImagesError(f"{path} holds no images. If it is a table of their paths, pass it alone.")
    names = [field.name for field in found]
    if len(found) > 1 and not named(names, IMAGE_NAMES):
        raise DhdError(f"{path}: the images could be in {' or '.join(names)}. Choose with --image-column.")
    return found[(*named(names, IMAGE_NAMES), 0)[0]]
