"""What mmpretrain's configuration, which its checkpoints hold as Python text, says of the answer. It is not run."""

import ast
from contextlib import suppress
from typing import Any

# The plain ResNet has no other value for these.
_USUAL = {"style": "pytorch", "strides": (1, 2, 2, 2), "dilations": (1, 1, 1, 1), "to_rgb": True}
_USUAL_PARTS = {"neck": "GlobalAveragePooling", "head": "LinearClsHead"}


def configured(text: str) -> dict[str, Any]:
    """As the notes of other checkpoints. What torchvision's model would not do goes under `model_kwargs`."""
    lines = [line for line in ast.parse(text).body if isinstance(line, ast.Assign)]
    config = {ast.unparse(line.targets[0]): _value(line.value) for line in lines}
    model, scaling = config["model"], config.get("data_preprocessor") or config.get("img_norm_cfg") or {}
    given = model["backbone"] | {"to_rgb": scaling.get("to_rgb", False)}
    unusual = {name: given[name] for name, usual in _USUAL.items() if given.get(name, usual) != usual}
    unusual |= {part: model[part]["type"] for part, usual in _USUAL_PARTS.items() if model[part]["type"] != usual}
    notes = {name: [value / 255 for value in scaling[name]] for name in ("mean", "std") if name in scaling}
    steps = config.get("test_dataloader", {}).get("dataset", {}).get("pipeline") or config.get("test_pipeline", [])
    return notes | _framing(steps) | {"model_kwargs": unusual}


def _framing(steps: list[dict[str, Any]]) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    for step in steps:
        size = step.get("scale", step.get("size"))
        if step["type"] == "CenterCrop":
            notes["img_size"] = step["crop_size"]
        elif size is not None:
            height, width = (size, size) if isinstance(size, int) else size[::-1] if "scale" in step else size
            shorter = step["type"] == "ResizeEdge" or width == -1
            notes |= {
                "img_size": (height, height if shorter else width),
                "val_resize_size": height if shorter else (height, width),
            }
            notes["interpolation"] = step.get("interpolation", "bilinear")
    return notes


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List):
        return list(map(_value, node.elts))
    with suppress(ValueError):
        return ast.literal_eval(node)
