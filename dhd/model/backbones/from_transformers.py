"""Backbones from Hugging Face: fetched by id or read from a folder, and rebuilt from a file with no network."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Preprocessing
from dhd.devices import private_draws
from dhd.model.backbones.fetched import Config, Fetched, agree, check_complete, trial_image
from dhd.model.backbones.hub_conventions import measure_scaling, own_pooling, processed
from dhd.model.backbones.pooled import POOLINGS, USUAL, Pooled

# Settings that name something to read, download or run: private ones, attention kernels, and timm's weights.
_NAMES_OUTSIDE = re.compile(r"_.*|.*_implementation|auto_map|checkpoint_path|pretrained(_cfg_overlay)?")
# Weights that only pretraining uses, and counters.
_NEVER_READ = ("mask_token", "num_batches_tracked")


def timm_place(name: str) -> str | None:
    """What timm calls this folder or id, if it holds one of timm's models."""
    from transformers import AutoConfig

    with quiet_transformers():
        if AutoConfig.from_pretrained(name, trust_remote_code=False).model_type != "timm_wrapper":
            return None
    return f"local-dir:{name}" if Path(name).is_dir() else f"hf-hub:{name}"


def fetch_transformers(name: str, size: tuple[int, int] | None) -> Fetched:
    """Download a Hugging Face vision model, or read it from a folder."""
    from transformers import AutoImageProcessor

    with quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, has_pooler = _load(name)
    tower, shape = _tower(model), size or _native_size(processor)
    mean, std, bgr = measure_scaling(processor, shape)
    interpolation = "bilinear" if getattr(processor, "resample", None) == 2 else "bicubic"
    # A masked autoencoder hides most of the image, even in evaluation.
    if unmasked := model.config.model_type == "vit_mae":
        model.config.mask_ratio = 0.0
    options = Pooled(tower, size is not None).options

    def outputs(image: Image.Image) -> Any:
        return tower(pixel_values=processed(processor, image), **options)

    def reference(image: Image.Image) -> Tensor:
        return own_pooling(tower, outputs(image))

    with torch.no_grad(), private_draws():
        pooling = _pooling_like(tower, outputs(trial_image(*shape)))
    settings = stored_settings(model.config)
    conventions: Config = {"pooling": pooling, "bgr": bgr, "unmasked": unmasked}
    config = {"settings": settings, "has_pooler": has_pooler, "resized": size is not None, "conventions": conventions}
    preprocessing = Preprocessing(shape, interpolation=interpolation, mean=mean, std=std)
    return Fetched(Pooled(tower, size is not None, **conventions), config, preprocessing, reference)


def rebuild_transformers(config: Config) -> nn.Module:
    """The same architecture, with weights still to be loaded."""
    from transformers import AutoModel

    model = built_offline(AutoModel, config["settings"])
    if not config["has_pooler"]:
        model.pooler = None
    return Pooled(_tower(model), config["resized"], **config.get("conventions", {}))


def stored_settings(config: Any) -> Config:
    """What a file keeps of a model's configuration."""
    settings = config.to_dict().items()
    return {key: value for key, value in settings if not key.startswith("_") and key not in ("id2label", "label2id")}


def built_offline(kind: Any, settings: Config) -> Any:
    """A model of an automatic `kind` from its `stored_settings`, with random weights."""
    from transformers import AutoConfig

    with quiet_transformers(), _hub_offline():
        return kind.from_config(AutoConfig.for_model(**_self_contained(settings)), trust_remote_code=False)


def through_its_loader(model: Any, weights: dict[str, Tensor]) -> tuple[Any, dict[str, Any]]:
    """Another such `model` with these `weights`, and its faults. Only the library knows how it has renamed them."""
    with quiet_transformers(), _hub_offline():
        return type(model).from_pretrained(
            None, config=model.config, state_dict=weights, use_kernels=False, dtype="float32",
            ignore_mismatched_sizes=True, output_loading_info=True,
        )  # fmt: skip


def under_todays_names(weights: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
    """The `weights` of `module`, whose Hugging Face models may have been saved by another version."""
    # If the library has not been imported, which takes seconds, then `module` has none of its models.
    kind = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    for path, model in ((path, part) for path, part in module.named_modules() if isinstance(part, kind)):
        stored = {name.removeprefix(f"{path}."): one for name, one in weights.items() if name.startswith(f"{path}.")}
        if stored.keys() != (own := model.state_dict().keys()):
            loaded, faults = through_its_loader(model, stored)
            if wrong := [*(own & faults["missing_keys"]), *faults["unexpected_keys"], *faults["mismatched_keys"]]:
                raise ValueError(f"transformers cannot place its weights, such as {wrong[0]}")
            weights = {name: one for name, one in weights.items() if not name.startswith(f"{path}.")}
            weights |= {f"{path}.{name}": one for name, one in loaded.state_dict().items() if name in own}
    return weights


def _load(name: str) -> tuple[Any, bool]:
    """The model with all the weights that it needs, and whether it has a pooler."""
    from transformers import AutoModel

    # With kernels, a GPU would download code from the Hub and run it.
    model, loading = AutoModel.from_pretrained(
        name, trust_remote_code=False, use_kernels=False, dtype="float32", output_loading_info=True
    )
    # A classifier's checkpoint has no pooler, and a random one would only blur the class token.
    has_pooler = not any(key.startswith("pooler.") for key in loading["missing_keys"])
    if not has_pooler:
        model.pooler = None
    prefix = "" if _tower(model) is model else "vision_model."
    needed = [key for key in loading["missing_keys"] if key.startswith(prefix) and not key.startswith("pooler.")]
    check_complete([key for key in needed if not key.endswith(_NEVER_READ)])
    return model.eval(), has_pooler


def _tower(model: Any) -> Any:
    """Of a model for images and text, such as CLIP, only the image tower is wanted."""
    return getattr(model, "vision_model", model)


def _pooling_like(model: Any, output: Any) -> str:
    theirs = own_pooling(model, output)
    return next((name for name, pool in POOLINGS.items() if agree(pool(output), theirs)), USUAL)


def _self_contained(settings: Any) -> Any:
    """Without any setting, however deep, that names something outside the file."""
    if isinstance(settings, list):
        return list(map(_self_contained, settings))
    if isinstance(settings, dict):
        return {key: _self_contained(value) for key, value in settings.items() if not _NAMES_OUTSIDE.fullmatch(key)}
    return settings


@contextmanager
def _hub_offline() -> Iterator[None]:
    """Some configurations look their backbone up on the Hub as they are built."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


def _native_size(processor: Any) -> tuple[int, int]:
    cropped = getattr(processor, "do_center_crop", False) and getattr(processor, "crop_size", None)
    sides: Config = dict(cropped or processor.size)
    return sides.get("height") or sides["shortest_edge"], sides.get("width") or sides["shortest_edge"]


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """transformers reports each classifier weight that it drops, which here is the intent."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
