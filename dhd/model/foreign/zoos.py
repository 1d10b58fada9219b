"""Whole classifiers from torchvision and timm, by name."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dhd.errors import DhdError, did_you_mean
from dhd.model.backbones import Architecture
from dhd.model.backbones.fetched import Config, agree
from dhd.model.foreign.found import Found
from dhd.model.foreign.inputs import noted_inputs
from dhd.model.foreign.weights import Weights

TORCHVISION, TIMM = ZOOS = "torchvision", "timm"

# timm would read others, such as `checkpoint_path`.
_OPTIONS = {"num_classes", "in_chans", "img_size", "image_size"}
# Whether these rescale their input depends on how they were built, and the weights don't say.
_UNCERTAIN_IN_TORCHVISION = ("googlenet", "inception_v3")
_USUAL_CLASSES = 1000


def zoos_with(name: str) -> list[str]:
    """The libraries that have a model of this name. `timm/NAME` and `torchvision/NAME` ask one alone."""
    asked, _, bare = name.rpartition("/")
    return [zoo for zoo in ZOOS if asked in ("", zoo) and _has(zoo, bare)]


def no_such_model(name: str) -> DhdError:
    """For a name that is neither a folder, an id nor in a zoo."""
    hint = did_you_mean(name.rpartition("/")[2], [*_names(TORCHVISION), *_names(TIMM)])
    return DhdError(f"{name}: is not a folder, a Hugging Face id, or a model of timm or torchvision.{hint}")


def with_weights(name: str, weights: Weights, size: tuple[int, int] | None) -> Found:
    """The first library's model that `weights` fit, for inputs of that `size` if it is fixed."""
    zoos, name = zoos_with(name), name.rpartition("/")[2]
    if "crop_pct" in weights.notes or "state_dict_ema" in weights.notes or weights.notes.get("version") == 2:
        zoos.reverse()  # timm's training script saved it.
    notes = {**weights.notes, **noted_inputs(weights)}
    trials: list[tuple[int, int, str, Config, Config, Weights]] = []
    for zoo in zoos:
        inputs = _torchvision_inputs(name, notes) if zoo == TORCHVISION else _timm_inputs(name, notes)
        config: Config = {
            "name": name,
            "options": _size_option(zoo, name, size or inputs.get("crop") or inputs["size"]),
        }
        trial, named = _fitted_to(weights, zoo, config)
        trials.append((len(named.misfit(trial)), len(trials), zoo, config, inputs, named))
    *_, zoo, config, inputs, weights = min(trials)
    if zoo == TORCHVISION and name in _UNCERTAIN_IN_TORCHVISION:
        raise DhdError(f"{name}: its weights do not say whether it had transform_input. Build it with --module.")
    module = rebuild(zoo, config)
    weights.load_into(module, f"{zoo}'s {name}")
    if config["options"].get("in_chans") == 1:
        inputs |= {key: (sum(inputs[key]) / len(inputs[key]),) for key in ("mean", "std")}
    return Found((module,), Architecture(zoo, name, version(zoo), config), None, inputs)


def trained_by_timm(place: str, shown: str, size: tuple[int, int] | None) -> Found:
    """One of timm's own models by name, or one that somebody saved at `local-dir:FOLDER` or `hf-hub:ID`."""
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    saved: Any = timm.create_model(place, pretrained=True)
    notes = saved.pretrained_cfg
    changed = f"{shown}: is not timm's plain {notes['architecture']} at this size. Give its own --size, or --module."
    try:
        found = with_weights(f"{TIMM}/{notes['architecture']}", Weights(Path(shown), saved.state_dict(), notes), size)
    except DhdError as error:
        raise DhdError(changed) from error
    # A folder's `model_args` can also change what it computes, and leave its weights' names and shapes as they were.
    pixels = torch.randn(1, len(found.inputs["mean"]), *(size or found.inputs["crop"]))
    with torch.no_grad():
        if not agree(found.modules[0](pixels), saved.eval()(pixels)):
            raise DhdError(changed)
    classes = notes.get("label_names")
    if not classes and ":" not in place and (subset := infer_imagenet_subset(saved)):
        classes = ImageNetInfo(subset).label_descriptions()
    assert found.architecture is not None
    return Found(
        found.modules, Architecture(TIMM, shown, version(TIMM), found.architecture.config), classes, found.inputs
    )


def rebuild(zoo: str, config: Config) -> nn.Module:
    """The architecture, with weights still to be loaded. Fetches nothing."""
    name, options = config["name"], config["options"]
    if not _has(zoo, name) or set(options) - _OPTIONS:
        raise ValueError(f"{zoo} {version(zoo)} has no model {name!r}")
    with warnings.catch_warnings(action="ignore"):
        if zoo == TIMM:
            from timm import create_model

            return create_model(name, pretrained=False, **options).eval()
        from torchvision.models import get_model

        return get_model(name, weights=None, **options).eval()


def timm_inputs(notes: Mapping[str, Any]) -> dict[str, Any]:
    """What timm's evaluation transform does, from a model's `pretrained_cfg`."""
    crop, share = tuple(notes["input_size"][1:]), notes.get("crop_pct") or 0.875
    resized = tuple(int(side / share) for side in crop)
    keeps_proportions = notes.get("crop_mode") != "squash" and crop[0] == crop[1]
    return {
        "size": resized[0] if keeps_proportions else resized,
        "crop": crop,
        "interpolation": "bilinear" if notes.get("interpolation") == "bilinear" else "bicubic",
        **{key: tuple(notes[key]) for key in ("mean", "std")},
    }


def _timm_inputs(name: str, notes: Mapping[str, Any]) -> dict[str, Any]:
    from timm import get_pretrained_cfg

    defaults = get_pretrained_cfg(name)
    usual = defaults.to_dict() if defaults else {}
    return timm_inputs(usual | {key: notes[key] for key in usual if notes.get(key)})


def _torchvision_inputs(name: str, notes: Mapping[str, Any]) -> dict[str, Any]:
    """Those of its first ImageNet weights, unless the training script saved others."""
    from torchvision.models import get_model_weights

    usual = next(iter(get_model_weights(name))).transforms()
    crop = notes["input_size"][1:] if notes["input_size"] else (usual.crop_size[0],) * 2
    return {
        "size": notes.get("val_resize_size", max(crop) * usual.resize_size[0] // usual.crop_size[0]),
        "crop": crop,
        "interpolation": notes.get("interpolation") or usual.interpolation.value,
        **{key: tuple(notes[key] or getattr(usual, key)) for key in ("mean", "std")},
    }


def _size_option(zoo: str, name: str, size: tuple[int, int]) -> Config:
    """A transformer's position embeddings have the shape of its input."""
    if zoo == TORCHVISION:
        return {"image_size": size[0]} if name.startswith("vit_") else {}
    from timm import get_pretrained_cfg

    defaults = get_pretrained_cfg(name)
    return {"img_size": list(size)} if defaults and defaults.fixed_input_size else {}


def _fitted_to(weights: Weights, zoo: str, config: Config) -> tuple[nn.Module, Weights]:
    """The model without storage, and `weights` by its names. `config` is given the classes and channels they have."""

    def shapes_alone() -> nn.Module:
        try:
            with torch.device("meta"):
                return rebuild(zoo, config)
        except (NotImplementedError, RuntimeError):  # A few constructors compute with tensors.
            return rebuild(zoo, config)

    config["options"]["num_classes"] = _USUAL_CLASSES
    usual = shapes_alone()
    own, weights = usual.state_dict(), weights.with_head_named_as_in(usual)
    for name, given in weights.meant_for(usual).items():
        if given.ndim > 1 and own[name].shape[0] == _USUAL_CLASSES:
            config["options"]["num_classes"] = len(given)
        elif zoo == TIMM and given.ndim == 4 and (own[name].shape[1], given.shape[1]) == (3, 1):
            config["options"]["in_chans"] = 1
    return shapes_alone(), weights


def _has(zoo: str, name: str) -> bool:
    # After a dot, timm names a set of weights. With a colon it would fetch.
    return ":" not in name and (name.partition(".")[0] if zoo == TIMM else name) in _names(zoo)


def _names(zoo: str) -> list[str]:
    if zoo == TIMM:
        import timm

        return timm.list_models()
    from torchvision import models

    return models.list_models(models)
