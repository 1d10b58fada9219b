"""Classifiers that were made elsewhere: finding one from what the user has, and building it again from a file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import nn

from dhd.data.tables.class_names import classes_among
from dhd.errors import DhdError
from dhd.model.backbones import Architecture
from dhd.model.backbones.from_transformers import quiet_transformers, timm_place
from dhd.model.backbones.limits import check_settings
from dhd.model.backbones.undrawn import Undrawn
from dhd.model.foreign import from_names, hub, layers, zoos
from dhd.model.foreign.checkpoints import refuse_other_frameworks
from dhd.model.foreign.found import Found
from dhd.model.foreign.inputs import Unclear, with_noted
from dhd.model.foreign.weights import Weights

_TORCH = "torch"


@dataclass(frozen=True)
class Given:
    """What the user says beside a model's name. `classes` have a description each, which may be empty."""

    weights: Weights | None
    classes: Mapping[str, str]
    prompts: Sequence[str]
    size: tuple[int, int] | None


def matches_text(name: str) -> bool:
    """Whether this is the id or folder of a model for images and text, whose classes are any that it is told."""
    refuse_other_frameworks(Path(name))
    if not _is_saved(name):
        return False
    with _reading(name):
        settings = _settings(name)
    return hasattr(settings, "text_config") and not hub.classifies(settings)


def find_named(name: str, given: Given) -> Found:
    """The classifier that a library's name, a Hugging Face id, a folder or a pickled `Sequential` stands for."""
    # A folder's path is this machine's business, not the file's.
    shown, weights = Path(name).resolve().name if Path(name).is_dir() else name, given.weights
    with _reading(name):
        if Path(name).is_file() and not weights:
            found = _find_in_a_file(weights := Weights.read(name))
        else:
            found = _find_saved(name, shown, given) if _is_saved(name) else _find_in_a_zoo(name, given)
        assert found.architecture is not None
        check_settings(found.architecture.config)  # Or the model's file would not open.
    return _with_notes(found, weights)


def find_own(modules: tuple[nn.Module, ...], weights: Weights | None) -> Found:
    """A user's own, which take the `weights`. A whole model from timm or Hugging Face still says what it knows."""
    if len(modules) > 1:
        if weights:
            raise DhdError(f"{weights.path}: weights go into one whole classifier, not into a pair of modules.")
        return Found(modules)
    (whole,) = modules
    if weights:
        weights.load_into(whole, type(whole).__name__)
    notes = getattr(whole, "pretrained_cfg", None)
    classes = hub.named_classes(whole) or (notes or {}).get("label_names")
    inputs = with_noted(zoos.timm_inputs(notes) if notes else {}, weights)
    if weights and not notes:
        doubt = (
            f"{weights.path}: has a mean and std. Give them as --mean and --std. "
            "If the module applies them itself, give 0,0,0 and 1,1,1."
        )
        inputs |= {name: Unclear(doubt) for name in inputs.keys() & {"mean", "std"}}
    return _with_notes(Found(modules, None, classes, inputs), weights)


def rebuild(architecture: Architecture) -> tuple[nn.Module, ...]:
    """The modules that `find_named` gave, with weights still to be loaded. Fetches nothing."""
    library, config = architecture.library, architecture.config
    check_settings(config)
    with Undrawn():
        if library == _TORCH:
            return (layers.built(config["layers"]).eval(),)
        if "names" in config:
            return from_names.rebuild(architecture)
        return (zoos.rebuild(library, config) if library in zoos.ZOOS else hub.rebuild(config),)


def _is_saved(name: str) -> bool:
    in_a_zoo = name.partition("/")[0] in zoos.ZOOS and (zoos.zoos_with(name) or name.startswith(zoos.TORCHVISION))
    return (Path(name) / "config.json").is_file() or (name.count("/") == 1 and not in_a_zoo and not Path(name).exists())


def _find_saved(name: str, shown: str, given: Given) -> Found:
    if matches_text(name):
        if given.weights:
            raise DhdError(f"{name}: a classifier from class names takes no weights.")
        return from_names.from_names(name, _settings(name), given.classes, given.prompts or [from_names.USUAL_PROMPT])
    if not (place := timm_place(name)):
        return hub.hub_classifier(name, shown, _settings(name), given.weights)
    if given.weights:
        raise DhdError(f"{name}: has weights of its own. Others go with the name of timm's architecture.")
    return zoos.trained_by_timm(place, shown, given.size)


def _find_in_a_zoo(name: str, given: Given) -> Found:
    if Path(name).is_dir() and not zoos.zoos_with(name):
        raise DhdError(f"{name}: has no config.json, which save_pretrained writes.")
    if not (libraries := zoos.zoos_with(name)):
        raise zoos.no_such_model(name)
    if given.weights:
        return zoos.with_weights(name, given.weights, given.size)
    if libraries != [zoos.TIMM]:
        raise DhdError(f"{name}: is only an architecture. Give its weights with --weights.")
    bare = name.rpartition("/")[2]
    return zoos.trained_by_timm(bare, bare, given.size)


def _find_in_a_file(weights: Weights) -> Found:
    if not (weights.layers and (described := layers.described(weights.layers[min(weights.layers, key=len)]))):
        raise DhdError(
            f"{weights.path}: is a file. Name the architecture first, as in: resnet18 --weights {weights.path}"
        )
    module = layers.built(described).eval()
    weights.load_into(module, "its own layers")
    architecture = Architecture(_TORCH, type(module).__name__, version(_TORCH), {"layers": described})
    return Found((module,), architecture, None, with_noted({}, weights))


def _with_notes(found: Found, weights: Weights | None) -> Found:
    if weights is None:
        return found
    return replace(found, classes=classes_among(weights.notes) or found.classes, original=weights.original)


def _settings(name: str) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(name, trust_remote_code=False)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with quiet_transformers() if _is_saved(name) else nullcontext():
            yield
    except DhdError:
        raise
    except Exception as error:  # The libraries raise many types on files that they cannot use.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise DhdError(f"{name}: cannot be loaded as an image classifier ({cause})") from error
