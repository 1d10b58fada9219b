"""Backbones from timm and Hugging Face: fetched by name, and rebuilt from a file with no network."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from dhd.data.preprocessing import Preprocessing

Config = dict[str, Any]
Fetched = tuple[nn.Module, Config, Preprocessing]

# Settings that name something to read, download or run: private ones, attention kernels, and timm's weights.
_NAMES_OUTSIDE = re.compile(r"_.*|.*_implementation|auto_map|checkpoint_path|pretrained(_cfg_overlay)?")


def fetch_timm(name: str, size: tuple[int, int] | None) -> Fetched:
    """Download a timm model without its classifier."""
    import timm

    defaults = timm.get_pretrained_cfg(name)
    assert defaults is not None
    options: Config = {"img_size": list(size)} if size and defaults.fixed_input_size else {}
    module = timm.create_model(name, pretrained=True, num_classes=0, **options)
    preprocessing = Preprocessing(
        size or (defaults.input_size[1], defaults.input_size[2]),
        interpolation="bilinear" if defaults.interpolation == "bilinear" else "bicubic",
        mean=tuple(defaults.mean),
        std=tuple(defaults.std),
    )
    return module, {"name": name, "options": options}, preprocessing


def rebuild_timm(config: Config) -> nn.Module:
    """The same architecture, with weights still to be loaded."""
    import timm

    # timm would fetch a name such as "hf-hub:...", and read options such as `checkpoint_path`.
    if not timm.is_model(config["name"]) or ":" in config["name"] or set(config["options"]) - {"img_size"}:
        raise ValueError(f"timm {timm.__version__} has no model {config['name']!r}")
    return timm.create_model(config["name"], pretrained=False, num_classes=0, **config["options"])


class Pooled(nn.Module):
    """A Hugging Face vision model reduced to one vector an image: its pooled output or class token."""

    def __init__(self, model: Any, resized: bool) -> None:
        super().__init__()
        self.model = model
        accepted = inspect.signature(model.forward).parameters
        stretch = resized and "interpolate_pos_encoding" in accepted
        self.options = {"interpolate_pos_encoding": True} if stretch else {}

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels, **self.options)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def fetch_transformers(name: str, size: tuple[int, int] | None) -> Fetched:
    """Download a Hugging Face vision model, or read it from a folder."""
    from transformers import AutoImageProcessor, AutoModel

    with _quiet_transformers():
        processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, loading = AutoModel.from_pretrained(
            name, trust_remote_code=False, dtype="float32", output_loading_info=True
        )
    # A classifier's checkpoint has no pooler, and a random one would only blur the class token.
    has_pooler = not any(key.startswith("pooler.") for key in loading["missing_keys"])
    if not has_pooler:
        model.pooler = None
    # Of a model for images and text, such as CLIP, only the image tower is wanted.
    tower = getattr(model, "vision_model", model)
    normalises = getattr(processor, "do_normalize", True)
    preprocessing = Preprocessing(
        size or _native_size(processor),
        interpolation="bilinear" if getattr(processor, "resample", None) == 2 else "bicubic",
        mean=tuple(processor.image_mean) if normalises else (0.0,) * 3,
        std=tuple(processor.image_std) if normalises else (1.0,) * 3,
    )
    settings = {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")}
    for unused in ("id2label", "label2id"):
        settings.pop(unused, None)
    config = {"settings": settings, "has_pooler": has_pooler, "resized": size is not None}
    return Pooled(tower, size is not None), config, preprocessing


def rebuild_transformers(config: Config) -> nn.Module:
    """The same architecture, with weights still to be loaded."""
    from transformers import AutoConfig, AutoModel

    settings = _self_contained(config["settings"])
    with _quiet_transformers(), _hub_offline():
        model = AutoModel.from_config(AutoConfig.for_model(**settings), trust_remote_code=False)
    if not config["has_pooler"]:
        model.pooler = None
    return Pooled(getattr(model, "vision_model", model), config["resized"])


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
def _quiet_transformers() -> Iterator[None]:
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
