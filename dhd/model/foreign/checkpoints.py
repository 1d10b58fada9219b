"""Opening a file of weights in the forms that people save, and finding all the tensors and settings in it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from safetensors import safe_open
from torch import Tensor, nn

from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.foreign.layers import is_module
from dhd.model.foreign.mmpretrain import configured
from dhd.model.foreign.scripts import open_script
from dhd.model.foreign.unpickling import Saved, unpickle, unpickle_early

SAVE_ADVICE = "Save the weights alone, with torch.save(model.state_dict(), path)."
LORA_ADVICE = (
    "is a LoRA adapter. Merge it first, with PeftModel.from_pretrained(base, folder).merge_and_unload(), and attach "
    "the folder in which save_pretrained has put that model and its processor."
)
_DISTIL_ADVICE = (
    "which cannot be adapted here. Train a model from it as an ONNX file: dhd distil MODEL.onnx IMAGES --out M.dhd "
    "--classes A,B,C --mean R,G,B --std R,G,B. A table of its predictions, with the columns image, label and "
    "confidence, serves too: dhd distil TABLE.csv IMAGES --out M.dhd."
)
_OTHER_FRAMEWORKS = {".onnx": "ONNX", ".h5": "Keras", ".hdf5": "Keras", ".keras": "Keras", ".tflite": "TensorFlow"}
# Where settings are kept. Of two that have the same one, the later counts.
_SETTINGS_KEYS = (
    *("pretrained_cfg", "model", "module", "_orig_mod", "_model_args", "meta", "dataset_meta", "cfg", "config"),
    *("_content", "data", "dataset", "data_config", "preprocessing", "normalize", "normalization", "params"),
    *("opt", "hparams", "datamodule_hyper_parameters", "hyper_parameters", "args", "model_kwargs"),
)


def refuse_other_frameworks(path: Path) -> None:
    """With the way in that works for that kind of file or folder."""
    if (path / "adapter_config.json").is_file():
        raise DhdError(f"{path}: {LORA_ADVICE}")
    framework = "TensorFlow" if (path / "saved_model.pb").is_file() else _OTHER_FRAMEWORKS.get(path.suffix.lower())
    if framework and path.exists():
        raise DhdError(f"{path}: is a model of {framework}, {_DISTIL_ADVICE}")


def open_checkpoint(path: StrPath) -> tuple[object, nn.Module | None]:
    """What was saved, and the module of a TorchScript file."""
    refuse_other_frameworks(Path(path))
    if not Path(path).is_file():
        raise DhdError(f"{path}: there is no such file of weights.")
    try:
        if Path(path).suffix.lower() == ".safetensors":
            return _read_safetensors(path), None
        with Path(path).open("rb") as file:
            if file.read(2) != b"PK":
                return unpickle_early(path), None
        with ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                return (script := open_script(archive)).state_dict(), script
            saved = unpickle(archive)
    except DhdError:
        raise
    except Exception as error:  # Each reader raises many types on a file that is not its own.
        needed = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"holds a {needed[1]}, and opening that could run code" if needed else "is not a file of weights"
        raise DhdError(f"{path}: {cause}. {SAVE_ADVICE}") from error
    if isinstance(saved, dict) and any(getattr(part, "kind", "").startswith("ultralytics.") for part in saved.values()):
        raise DhdError(f"{path}: is a model of Ultralytics, {_DISTIL_ADVICE}")
    return saved, None


def parts_in(value: Any, seen: set[int], name: str = "") -> Iterator[tuple[str, Tensor | Saved]]:
    """Every weight and every pickled layer, however deep, with the keys that lead to it between dots."""
    if is_module(value):
        yield name, value
        skipped = value.get("_non_persistent_buffers_set", ())
        own = {**value["_parameters"], **value["_buffers"]}.items()
        yield from ((f"{name}{key}", part) for key, part in own if isinstance(part, Tensor) and key not in skipped)
        for key, layer in value["_modules"].items():
            yield from parts_in(layer, seen, f"{name}{key}.")
    elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
        # An optimiser's state is under numbers.
        entries = value if isinstance(value, Mapping) else {str(index): part for index, part in enumerate(value)}
        if not (are_weights := _are_weights(entries)):
            seen.add(id(value))
        for key, part in entries.items():
            if isinstance(key, str) and isinstance(part, Tensor) and are_weights:
                yield f"{name}{key}", part
            elif isinstance(key, str):
                yield from parts_in(part, seen, f"{name}{key}.")


def notes_in(saved: object) -> dict[str, Any]:
    """The settings that were saved beside the weights, by name. An outer one goes before an inner one."""
    if not isinstance(saved, Mapping):
        return {}
    notes: dict[str, Any] = {}
    for inner in map({**saved.get("_modules", {}), **saved}.get, _SETTINGS_KEYS):
        notes |= configured(inner) if isinstance(inner, str) and "ImageClassifier'" in inner else notes_in(inner)
    are_weights = _are_weights(saved)
    for key, value in saved.items():
        value = value.get("_val", value) if isinstance(value, Saved) else value  # As OmegaConf wraps it.
        is_place = key in ("model", "module") and isinstance(value, Mapping)
        if not (value is None or is_place or (are_weights and isinstance(value, Tensor))):
            notes[key] = value
    return notes


def _are_weights(entries: Mapping[Any, Any]) -> bool:
    """As against a score or a confusion matrix among other notes."""
    tensors = {str(key): part for key, part in entries.items() if isinstance(part, Tensor)}
    has_layers = any(key.rpartition(".")[2] in ("weight", "bias") for key in tensors)
    return has_layers or (len(tensors) == len(entries) and any(part.ndim > 1 for part in tensors.values()))


def _read_safetensors(path: StrPath) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        notes = dict(file.metadata() or {})
        for key, text in notes.items():
            with suppress(ValueError):
                notes[key] = json.loads(text)
        return notes | {"": {name: file.get_tensor(name) for name in file.keys()}}  # noqa: SIM118
