"""Whole classifiers from torchvision and timm, by name."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dhd.errors import DhdError, did_you_mean
from dhd.model.backbones import Architecture
from dhd.model.backbones.fetched import Config
from dhd.model.backbones.from_timm import current_name
from dhd.model.foreign import layers
from dhd.model.foreign.found import Found
from dhd.model.foreign.inputs import with_noted
from dhd.model.foreign.weights import MODULE_ADVICE, Weights

TORCHVISION, TIMM = ZOOS = "torchvision", "timm"

# The saved settings that change the answer and that a library is given, with its own name for each.
_SETTINGS = {
    TIMM: {"gp": "global_pool"} | {name: name for name in ("global_pool", "bn_eps", "act_layer", "output_stride")},
    TORCHVISION: {"transform_input": "transform_input"},
}
_FROM_SHAPES = ("num_classes", "in_chans", "img_size", "image_size", "aux_logits")
# timm would read others, such as `checkpoint_path`.
_OPTIONS = {*_FROM_SHAPES, *_SETTINGS[TIMM], *_SETTINGS[TORCHVISION]}
_FOR_TRAINING = re.compile(r".*(drop|init|momentum|pretrained|scriptable|exportable).*")
_NAME_KEYS = ("arch", "architecture", "model", "model_name", "backbone")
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
    notes, zoos, name = weights.notes, zoos_with(name), _name_as_saved(name.rpartition("/")[2], weights)
    zoos = [zoo for zoo in zoos if zoo in _savers(weights) and _has(zoo, name)] or zoos
    if TORCHVISION in zoos and name in _UNCERTAIN_IN_TORCHVISION and "transform_input" not in notes:
        other = f" If it is timm's, ask for timm/{name}." * (TIMM in zoos)
        raise DhdError(f"{name}: its weights do not say whether it had transform_input. Build it with --module.{other}")
    trials: list[tuple[int, int, str, Config, Config, Weights]] = []
    for zoo in zoos:
        config: Config = {"name": current_name(name) if zoo == TIMM else name}
        inputs = with_noted(_usual_inputs(zoo, config["name"]), weights)
        shape = size or inputs.get("crop")
        config["options"] = _noted_options(zoo, weights) | (_size_option(zoo, config["name"], shape) if shape else {})
        trial, named = _fitted_to(weights, zoo, config)
        trials.append((len(named.misfit(trial)), len(trials), zoo, config, inputs, named))
    *_, zoo, config, inputs, weights = min(trials)
    module = rebuild(zoo, config)
    weights.load_into(module, f"{zoo}'s {name}")
    if config["options"].get("in_chans") == 1:
        inputs |= {
            key: (sum(inputs[key]) / len(inputs[key]),) for key in ("mean", "std") if isinstance(inputs[key], tuple)
        }
    return Found((module,), Architecture(zoo, name, version(zoo), config), None, inputs)


def trained_by_timm(place: str, shown: str, size: tuple[int, int] | None) -> Found:
    """One of timm's own models by name, or one that somebody saved at `local-dir:FOLDER` or `hf-hub:ID`."""
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset

    saved: Any = timm.create_model(current_name(place), pretrained=True)
    notes = {key: value for key, value in saved.pretrained_cfg.items() if value is not None}
    try:
        found = with_weights(f"{TIMM}/{notes['architecture']}", Weights(Path(shown), saved.state_dict(), notes), size)
    except DhdError as error:
        plain = f"timm's plain {notes['architecture']}"
        raise DhdError(f"{shown}: is not {plain} at this size. Give its own --size, or --module.") from error
    classes = notes.get("label_names")
    if not classes and ":" not in place and (subset := infer_imagenet_subset(saved)):
        classes = ImageNetInfo(subset).label_descriptions()
    assert found.architecture is not None
    # A folder's `model_args` can also change what it computes, and leave its weights' names and shapes as they were.
    return replace(found, architecture=replace(found.architecture, name=shown), classes=classes, original=saved.eval())


def rebuild(zoo: str, config: Config) -> nn.Module:
    """The architecture, with any `layers` that were put in place of its own. Fetches nothing."""
    name, options = config["name"], config["options"]
    if not _has(zoo, name) or set(options) - _OPTIONS:
        raise ValueError(f"{zoo} {version(zoo)} has no model {name!r}")
    with warnings.catch_warnings(action="ignore"):
        if zoo == TIMM:
            from timm import create_model

            module = create_model(name, pretrained=False, **options)
        else:
            from torchvision.models import get_model

            module = get_model(name, weights=None, **options)
    for place, layer in config.get("layers", {}).items():
        module.set_submodule(place, layers.built(layer))
    return module.eval()


def timm_inputs(notes: Mapping[str, Any]) -> dict[str, Any]:
    """What timm's evaluation transform does, from a model's `pretrained_cfg`, as `with_noted` takes it."""
    return {
        "shape": tuple(notes["input_size"][1:]),
        "crop_pct": notes.get("crop_pct") or 0.875,
        "crop_mode": notes.get("crop_mode"),
        "interpolation": "bilinear" if notes.get("interpolation") == "bilinear" else "bicubic",
        **{key: tuple(notes[key]) for key in ("mean", "std")},
    }


def _usual_inputs(zoo: str, name: str) -> dict[str, Any]:
    """Those of its first ImageNet weights."""
    if zoo == TIMM:
        from timm.models import PretrainedCfg, get_pretrained_cfg

        return timm_inputs((get_pretrained_cfg(name) or PretrainedCfg()).to_dict())
    from torchvision.models import get_model_weights

    usual = next(iter(get_model_weights(name))).transforms()
    # The sliver keeps the resized side from being rounded down.
    share = usual.crop_size[0] / (usual.resize_size[0] + 1e-6)
    own = {"interpolation": usual.interpolation.value, "mean": usual.mean, "std": usual.std}
    return timm_inputs({"input_size": (3, *usual.crop_size * 2), "crop_pct": share, **own})


def _savers(weights: Weights) -> list[str]:
    """The libraries that may have written it, by its pickled classes or its settings."""
    notes = weights.notes
    if pickled := [
        zoo for zoo in ZOOS if any(one.kind.startswith(f"{zoo}.models.") for one in weights.layers.values())
    ]:
        return pickled
    by_timm = notes.keys() & {"crop_pct", "state_dict_ema", *_SETTINGS[TIMM]} or notes.get("version") == 2
    return [TIMM] if by_timm else [TORCHVISION] if "transform_input" in notes else list(ZOOS)


def _name_as_saved(name: str, weights: Weights) -> str:
    """With any saved tag, which decides timm's preprocessing. Some architectures share all their shapes."""
    noted = (value.rpartition("/")[2] for value in map(weights.notes.get, _NAME_KEYS) if isinstance(value, str))
    if (saved := next(filter(zoos_with, noted), name)) == name:
        return name
    ours, theirs = (current_name(one) if _has(TIMM, one) else one for one in (name, saved))
    if not (f"{ours}.".startswith(f"{theirs}.") or theirs.startswith(f"{ours}.")):
        raise DhdError(f"{weights.path}: says that it is a {saved}, and not a {name}. Give that name, or --module.")
    return max(ours, theirs, key=len)


def _noted_options(zoo: str, weights: Weights) -> Config:
    """Refuses a setting of the network that the library is not given."""
    notes, known = weights.notes, _SETTINGS[zoo]
    given = {key: notes[key] for keys in _SETTINGS.values() for key in keys if key in notes}
    options: Config = {"bn_eps": 1e-3} if zoo == TIMM and notes.get("bn_tf") else {}
    for key, value in {**given, **notes.get("model_kwargs", {})}.items():
        if key in known and layers.is_plain(value):
            options[known[key]] = value
        # Pickled layers are compared themselves.
        elif not (value is None or key in _FROM_SHAPES or _FOR_TRAINING.fullmatch(key) or weights.layers):
            raise DhdError(f"{weights.path}: dhd cannot give {zoo} its {key}={value!r}. {MODULE_ADVICE}")
    if "transform_input" in options:
        options["aux_logits"] = any("aux" in name.lower() for name in weights.tensors)
    return options


def _size_option(zoo: str, name: str, size: tuple[int, int]) -> Config:
    """A transformer's position embeddings have the shape of its input."""
    if zoo == TORCHVISION:
        return {"image_size": size[0]} if name.startswith("vit_") else {}
    from timm import get_pretrained_cfg

    defaults = get_pretrained_cfg(name)
    return {"img_size": list(size)} if defaults and defaults.fixed_input_size else {}


def _fitted_to(weights: Weights, zoo: str, config: Config) -> tuple[nn.Module, Weights]:
    """The model without storage, and `weights` by its names. `config` gains their classes, channels and layers."""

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
    if (whole := weights.whole(usual)) is not None:
        changed = {change.name: layers.described(change.saved) for change in layers.changes(whole, shapes_alone())}
        config["layers"] = {name: layer for name, layer in changed.items() if name and layer}
    return shapes_alone(), weights


def _has(zoo: str, name: str) -> bool:
    if zoo == TORCHVISION:
        return name in _names(zoo)
    import timm

    # This knows the names that timm has given up too. With a colon it would fetch.
    return ":" not in name and timm.is_model(name)


def _names(zoo: str) -> list[str]:
    if zoo == TIMM:
        import timm

        return timm.list_models()
    from torchvision import models

    return models.list_models(models)
