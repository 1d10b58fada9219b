"""Whole image classifiers from Hugging Face, by id or from a `save_pretrained` folder."""

import re
import warnings
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Preprocessing
from dhd.errors import DhdError
from dhd.model.backbones import Architecture
from dhd.model.backbones.fetched import Config, as_input, check_complete
from dhd.model.backbones.from_transformers import built_offline, stored_settings, through_its_loader
from dhd.model.backbones.hub_conventions import measure_scaling
from dhd.model.foreign.found import Found
from dhd.model.foreign.inputs import with_noted
from dhd.model.foreign.weights import MODULE_ADVICE, Weights

TRANSFORMERS = "transformers"

# Weights that no classifier reads.
_NEVER_READ = re.compile(r"pooler\.|mask_token|num_batches_tracked")
# From this size on, ConvNeXt's processor squeezes the whole image in.
_CONVNEXT_UNCROPPED = 384
_BILINEAR, _BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
# Of the range of a pixel. Rounding gives a tenth of this.
_OTHER_GEOMETRY = 0.03


class HubClassifier(nn.Module):
    """A `bgr` model gets its channels in that order."""

    def __init__(self, model: nn.Module, bgr: bool) -> None:
        super().__init__()
        self.model, self.bgr = model, bgr

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pixel_values=pixels.flip(1) if self.bgr else pixels).logits


def classifies(settings: Any) -> bool:
    """Whether the model with these `settings` was saved with a classifier."""
    return any("Classification" in kind for kind in settings.architectures or ())


def hub_classifier(name: str, shown: str, settings: Any, weights: Weights | None) -> Found:
    """With the `settings` of its config.json, and with its own weights unless others are given."""
    from transformers import AutoModelForImageClassification

    if weights is None:
        if not classifies(settings):
            raise DhdError(f"{name}: is a backbone with no classifier. Train one with dhd train --backbone {name}.")
        # With kernels, a GPU would download code from the Hub and run it.
        model, loading = AutoModelForImageClassification.from_pretrained(
            name, trust_remote_code=False, use_kernels=False, dtype="float32", output_loading_info=True
        )
        check_complete([key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")])
        if unused := [key for key in loading["unexpected_keys"] if not _NEVER_READ.search(key)]:
            raise DhdError(f"{name}: {type(model).__name__} has no place for its {min(unused)}. {MODULE_ADVICE}")
    else:
        model = _with_weights(name, settings, weights)
    if settings.problem_type == "multi_label_classification" and model.config.num_labels > 1:
        warnings.warn(f"{name}: gives an image any number of labels. dhd gives it one, by a softmax.", stacklevel=1)
    usual, bgr = processor_inputs(name, settings)
    inputs = with_noted(usual, weights)
    config = {"settings": stored_settings(model.config), "outputs": model.config.num_labels, "bgr": bgr}
    architecture = Architecture(TRANSFORMERS, shown, version(TRANSFORMERS), config)
    return Found((HubClassifier(model, bgr).eval(),), architecture, None if weights else named_classes(model), inputs)


def rebuild(config: Config) -> nn.Module:
    """The same architecture, with weights still to be loaded."""
    from transformers import AutoModelForImageClassification

    settings = config["settings"] | {"num_labels": config["outputs"]}
    return HubClassifier(built_offline(AutoModelForImageClassification, settings), config["bgr"]).eval()


def named_classes(model: Any) -> list[str] | None:
    """A Hugging Face model's, unless they are the library's placeholders."""
    labels = getattr(getattr(model, "config", None), "id2label", None) or {}
    names = [labels[key] for key in sorted(labels, key=int)]
    return None if names == [f"LABEL_{index}" for index in range(len(names))] else names


def processor_inputs(name: str, settings: Any) -> tuple[dict[str, Any], bool]:
    """What the model's image processor does, and whether blue goes in first. A folder may have been saved without."""
    from transformers import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except OSError:
        side = getattr(settings, "image_size", None)
        return {"size": (side, side)} if isinstance(side, int) else {}, False
    sides = dict(processor.size)
    size: Any = sides.get("shortest_edge") or (sides["height"], sides["width"])
    crop = None
    if share := getattr(processor, "crop_pct", None):
        crop = size, size
        size = int(size / share) if size < _CONVNEXT_UNCROPPED else crop
    elif getattr(processor, "do_center_crop", False):
        crop = processor.crop_size["height"], processor.crop_size["width"]
    elif isinstance(size, int):
        size = size, size
    mean, std, bgr = measure_scaling(processor, crop or size)
    resample = getattr(processor, "resample", _BICUBIC)
    inputs: dict[str, Any] = {"size": size, "crop": crop, "crop_rounds_down": crop is not None}
    inputs |= {"interpolation": "bilinear" if resample == _BILINEAR else "bicubic", "mean": mean, "std": std}
    if resample not in (_BILINEAR, _BICUBIC) or not _frames_alike(processor, Preprocessing(**inputs), bgr):
        warnings.warn(
            f"{name}: its processor resizes in another way than dhd can read from it, so probabilities will differ. "
            "--size and --crop can bring them closer.",
            stacklevel=1,
        )
    return inputs, bgr


def _frames_alike(processor: Any, preprocessing: Preprocessing, bgr: bool) -> bool:
    """Processors have rules that their settings do not state, so both are given an image whose colours are places."""
    rows, columns = np.meshgrid(np.linspace(0, 255, 480), np.linspace(0, 255, 640), indexing="ij")
    image = Image.fromarray(np.stack([rows, columns, rows], 2).astype(np.uint8))
    ours, theirs = as_input(image, preprocessing), processor(images=image, return_tensors="pt")["pixel_values"]
    if ours.shape != theirs.shape:
        return False
    return float((ours - (theirs.flip(1) if bgr else theirs)).abs().max()) * max(preprocessing.std) < _OTHER_GEOMETRY


def _with_weights(name: str, settings: Any, weights: Weights) -> Any:
    from transformers import AutoModelForImageClassification

    def built(outputs: int) -> Any:
        return built_offline(AutoModelForImageClassification, stored_settings(settings) | {"num_labels": outputs})

    model = built(settings.num_labels)
    last = [value for value in weights.meant_for(model).values() if value.ndim == 2][-1:]
    if last and len(last[0]) != settings.num_labels:
        model = built(len(last[0]))
    if weights.misfit(model):
        renamed, faults = through_its_loader(model, weights.under_prefix_of(model))
        if not any(faults.values()):
            weights.check_nothing_beside(model)
            return renamed
    weights.load_into(model, name)
    return model
