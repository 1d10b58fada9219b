"""Shards as data: their images, and their other columns as a table."""

from functools import cache

from dhd.data.images.files import ImageFiles
from dhd.data.images.image_set import ImageSet
from dhd.data.images.parts import parts_of
from dhd.data.sets.files import Files
from dhd.data.sets.folders import refuse_mixed_splits
from dhd.data.sets.listed import cropped
from dhd.data.sets.opened import Opened
from dhd.data.shards.images import Shards
from dhd.data.tables.json_tables import table_of
from dhd.data.tables.listing_files import listing_of
from dhd.data.tables.listings import Listing
from dhd.data.tables.names import LABEL_NAMES, named


def open_shards(found: ImageFiles, files: Files) -> Opened:
    """The other columns are read only for labels, or if some are boxes."""
    shards = Shards(found, files.image_column, files.skip_bad)
    columns = files.columns._replace(image="image", boxes=files.boxes or (None if shards.lists_boxes else "none"))

    @cache
    def listing() -> Listing:
        records = {f"row {at + 1}": one | {"image": shards.name(at)} for at, one in enumerate(shards.records())}
        table = table_of(files.place, records, columns)
        is_webdatasets = "cls" in table.header and not (columns.label or named(table.header, LABEL_NAMES))
        return listing_of(table, columns._replace(label="cls") if is_webdatasets else columns)

    def labels(partly: bool) -> list[str]:
        refuse_mixed_splits(found.origin, set(map(found.name, range(len(found)))), "as with 'data/train-*'")
        return listing().labels(partly)

    images: ImageSet = shards
    if columns.boxes != "none":
        rows = [int(entry.where.split()[1]) - 1 for entry in listing().entries]
        images = cropped(shards, rows, [parts_of(entry.path).region for entry in listing().entries])
    return Opened(images, labels, lambda name: listing().cells(name))
