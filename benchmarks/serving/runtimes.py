"""The ONNX files in each runtime beside the model itself, on real photos of several sizes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import dhd
from dhd.data import open_images
from dhd.model.graphs import TaskGraph
from dhd_export import Predictor

# Widths and heights. The other photos keep their own.
_SIZES = (4000, 3000), (1080, 1920), (640, 480), (100, 37)
_HERE = Path(__file__).parent


def runtimes(models: Sequence[Path], data: Path, count: int, old: Path | None, web: Path | None) -> Iterator[str]:
    """The largest differences from torch on the same pixels, with free shapes and with fixed ones."""
    contenders = [*([("onnxruntime", old)] if old else []), ("onnxruntime", None), ("openvino", None)]
    contenders += [("web", web)] if web else []
    for path in models:
        model = dhd.load(path)
        images = open_images(data, model.conversion)
        photos = [images.read(index) for index in np.random.default_rng(0).permutation(len(images))[:count]]
        photos[: len(_SIZES)] = [np.array(Image.fromarray(p).resize(s)) for p, s in zip(photos, _SIZES, strict=False)]
        right = _in_torch(TaskGraph(model), photos)
        with tempfile.TemporaryDirectory() as out:
            free = dhd.export(model, Path(out, "free")).files[0]
            for runtime, place in contenders:
                yield f"{path.stem}, free, {runtime} {_differences(_run(runtime, place, free, photos), right)}"
            fixed = dhd.export(model, Path(out, "fixed"), input_size=model.preprocessing.shape).files[0]
            fitted = [*map(Predictor(fixed, "cpu").fitted, photos)]
            rounded = _in_torch(TaskGraph(model, resizes=False), fitted)
            for runtime, place in [*contenders, ("opencv", None)]:
                yield f"{path.stem}, fixed, {runtime} {_differences(_run(runtime, place, fixed, fitted), rounded)}"
        yield f"{path.stem}, {_differences(rounded | {'version': 'torch after Pillow'}, right)}"


@torch.no_grad()
def _in_torch(graph: TaskGraph, images: Sequence[np.ndarray]) -> dict[str, Any]:
    probabilities, _, drift, *_ = zip(*(graph.eval()(torch.tensor(image)[None]) for image in images), strict=True)
    return {"probabilities": torch.cat(probabilities).numpy(), "drift": torch.stack(drift).numpy()}


def _run(runtime: str, place: Path | None, file: Path, images: Sequence[np.ndarray]) -> dict[str, Any]:
    """In a process of its own, which finds the runtime in that `place`."""
    if runtime == "web":
        arguments = []
        for index, image in enumerate(images):
            image.tofile(raw := file.with_name(f"{index}.rgb"))
            arguments += [str(raw), *map(str, image.shape[:2])]
        return json.loads(subprocess.check_output(["node", _HERE / "web.mjs", file, *arguments], cwd=place))
    np.savez(given := file.with_name("images.npz"), *images)
    command = [sys.executable, "-P", _HERE / "elsewhere.py", runtime, file, given, out := file.with_name("out.npz")]
    subprocess.run(command, check=True, env=os.environ | ({"PYTHONPATH": str(place)} if place else {}))
    return dict(np.load(out))


def _differences(found: dict[str, Any], right: dict[str, Any]) -> str:
    probability, drift = (np.abs(found[name] - right[name]).max() for name in ("probabilities", "drift"))
    return f"{found['version']}: {probability:.0e} in probability, {drift:.0e} in drift"
