"""A COCO file's annotations as records."""

import warnings
from collections.abc import Iterable
from typing import Any

from dhd.data.images.parts import Region
from dhd.data.images.places import Place
from dhd.data.tables.box_columns import told_form
from dhd.errors import DhdError


def is_coco(whole: Any) -> bool:
    """Whether parsed JSON is one."""
    return isinstance(whole, dict) and all(isinstance(whole.get(key), list) for key in ("images", "annotations"))


def coco_records(path: Place, whole: dict[str, Any], boxes: str | None) -> dict[str, dict[str, Any]]:
    """One for each box, with its image's fields. Where there are no boxes, as for camera traps, one for each image."""
    where = "its lists of images and categories"
    try:
        images = _by_id(whole["images"], "file_name")
        names = {id: one["name"] for id, one in _by_id(whole.get("categories", ()), "name").items()}
        cropped = boxes != "none" and any(one.get("bbox") for one in whole["annotations"])
        records: dict[str, dict[str, Any]] = (
            {} if cropped else {f"image {id}": _record(one) for id, one in images.items()}
        )
        for number, annotation in enumerate(whole["annotations"], start=1):
            where = f"annotation {number}"
            image, category = images[annotation["image_id"]], annotation.get("category_id")
            label = names[category] if names and category is not None else category
            if not cropped:
                labels = records[f"image {image['id']}"]["label"]
                labels += [label] * (label not in (None, *labels))
            elif region := _region(annotation, image):
                records[where] = _record(image) | {"image": f"{image['file_name']}{region}", "label": label}
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        found = f"nothing has the id or key {error}" if isinstance(error, KeyError) else error
        raise DhdError(f"{path}, {where}: not in COCO's form ({found}).") from error
    if cropped:
        told_form(path, "xywh", boxes)
        if left := len(whole["annotations"]) - len(records):
            doubt = f"{left:,} annotation(s) are crowds or have no box of a pixel's size, and are left out"
            warnings.warn(f"{path}: {doubt}.", stacklevel=1)
    if not records:
        raise DhdError(f"{path} lists no {'boxes' if cropped else 'images'}.")
    return records


def _by_id(entries: Iterable[dict[str, Any]], key: str) -> dict[Any, dict[str, Any]]:
    """Files that were joined repeat their ids."""
    found: dict[Any, dict[str, Any]] = {}
    for entry in entries:
        if (first := found.setdefault(entry["id"], entry)[key]) != entry[key]:
            raise ValueError(f"both {first} and {entry[key]} have the id {entry['id']}")
    return found


def _record(image: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in image.items() if key != "file_name"}
    return others | {"image": image["file_name"], "label": []}


def _region(annotation: dict[str, Any], image: dict[str, Any]) -> Region | None:
    """Relative to the size that was annotated, so that it also fits a copy that has been scaled."""
    region = Region.of("xywh", list(map(float, annotation.get("bbox") or [0] * 4)))
    left, top, right, bottom = edges = [round(edge) for edge in region[:4]]
    if annotation.get("iscrowd") in (1, "1") or right <= left or bottom <= top:
        return None
    if not (image.get("width") and image.get("height")):
        return region
    sides = [float(image["width"]), float(image["height"])] * 2
    return Region.of("xyxy", [edge / side for edge, side in zip(edges, sides, strict=True)], relative=True)
