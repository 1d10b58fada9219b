"""A COCO file's annotations as records."""

from typing import Any

from dhd.data.images.parts import Region
from dhd.data.images.places import Place
from dhd.errors import DhdError


def is_coco(whole: Any) -> bool:
    """Whether parsed JSON is one."""
    return isinstance(whole, dict) and all(isinstance(whole.get(key), list) for key in ("images", "annotations"))


def coco_records(path: Place, whole: dict[str, Any], boxes: str | None) -> dict[str, dict[str, Any]]:
    """One for each box, with its image's fields. Where there are no boxes, as for camera traps, one for each image."""
    where = "its lists of images and categories"
    try:
        images = {image["id"]: image for image in whole["images"]}
        names = {category["id"]: category["name"] for category in whole.get("categories", ())}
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
            elif annotation.get("bbox"):
                name = f"{image['file_name']}{_region(annotation['bbox'], image, boxes or 'xywh')}"
                records[where] = _record(image) | {"image": name, "label": label}
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        found = f"nothing has the id or key {error}" if isinstance(error, KeyError) else error
        raise DhdError(f"{path}, {where}: not in COCO's form ({found}).") from error
    return records


def _record(image: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in image.items() if key != "file_name"}
    return others | {"image": image["file_name"], "label": []}


def _region(numbers: list[float], image: dict[str, Any], form: str) -> Region:
    """Relative to the size that was annotated, so that it also fits a copy that has been scaled."""
    region = Region.of(form, list(map(float, numbers)))
    if not (image.get("width") and image.get("height")):
        return region
    sides = [float(image["width"]), float(image["height"])] * 2
    return Region.of("xyxy", [round(edge) / side for edge, side in zip(region[:4], sides, strict=True)], relative=True)
