"""Backbones from timm: fetched by name or read from a folder, and rebuilt from a file with no network."""

from typing import Any

from PIL import Image
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Preprocessing
from dhd.model.backbones.fetched import Config, Fetched, check_complete


def current_name(name: str) -> str:
    """What timm calls a model now. It keeps a list of the names that it has given up."""
    from timm.models import get_deprecated_models

    old, dot, tag = name.partition(".")
    new = get_deprecated_models().get(old)
    return name if not new else f"{new.partition('.')[0]}.{tag}" if dot else new


def fetch_timm(name: str, size: tuple[int, int] | None) -> Fetched:
    """Download one of timm's own models, without its classifier."""
    import timm

    name = current_name(name)
    defaults = timm.get_pretrained_cfg(name)
    assert defaults is not None
    config = _config(name, size, defaults.to_dict())
    module = timm.create_model(name, pretrained=True, num_classes=0, **config["options"])
    return _fetched(module, config, size, module)


def fetch_saved_timm(place: str, size: tuple[int, int] | None) -> Fetched:
    """A model that somebody saved with timm, at `local-dir:FOLDER` or `hf-hub:ID`."""
    import timm

    # timm insists on every weight only while the classifier is loaded too.
    saved: Any = timm.create_model(place, pretrained=True)
    config = _config(saved.pretrained_cfg["architecture"], size, saved.pretrained_cfg)
    if config["options"]:
        saved = timm.create_model(place, pretrained=True, **config["options"])
    saved.reset_classifier(0)
    module = rebuild_timm(config)
    check_complete(module.load_state_dict(saved.state_dict(), strict=False).missing_keys)
    return _fetched(module, config, size, saved)


def rebuild_timm(config: Config) -> nn.Module:
    """The same architecture, with weights still to be loaded."""
    import timm

    # timm would fetch a name such as "hf-hub:...", and read options such as `checkpoint_path`.
    if not timm.is_model(config["name"]) or ":" in config["name"] or set(config["options"]) - {"img_size"}:
        raise ValueError(f"timm {timm.__version__} has no model {config['name']!r}")
    return timm.create_model(current_name(config["name"]), pretrained=False, num_classes=0, **config["options"])


def _config(name: str, size: tuple[int, int] | None, defaults: Config) -> Config:
    return {"name": name, "options": {"img_size": list(size)} if size and defaults.get("fixed_input_size") else {}}


def _fetched(module: nn.Module, config: Config, size: tuple[int, int] | None, original: nn.Module) -> Fetched:
    from timm.data import create_transform, resolve_model_data_config

    data = resolve_model_data_config(original)
    preprocessing = Preprocessing(
        size or tuple(data["input_size"][1:]),
        interpolation="bilinear" if data["interpolation"] == "bilinear" else "bicubic",
        mean=tuple(data["mean"]),
        std=tuple(data["std"]),
    )

    def reference(image: Image.Image) -> Tensor:
        whole = {"input_size": (len(data["mean"]), *preprocessing.shape), "crop_pct": 1.0, "crop_mode": "squash"}
        pixels = create_transform(**data | whole)(image.convert("L") if len(data["mean"]) == 1 else image)
        return original.eval()(pixels[None])

    return Fetched(module, config, preprocessing, reference)
