"""How an attached classifier's images are prepared: what the user says, over what its files say."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dhd.data.batches.preprocessing import INTERPOLATIONS, Preprocessing, as_pair
from dhd.data.batches.sizes import parse_size
from dhd.data.images.conversion import Conversion
from dhd.errors import DhdError
from dhd.model.foreign.found import Found
from dhd.model.foreign.unpickling import Saved
from dhd.model.foreign.weights import Weights

Size = int | str | Sequence[int]
Numbers = float | str | Sequence[float]


@dataclass(frozen=True)
class Inputs:
    """Those fields of a `Preprocessing` that the user gave."""

    size: int | tuple[int, int] | None
    crop: tuple[int, int] | None
    interpolation: str | None
    mean: tuple[float, ...] | None
    std: tuple[float, ...] | None

    @classmethod
    def parse(
        cls, size: Size | None, crop: Size | None, interpolation: str | None, mean: Numbers | None, std: Numbers | None
    ) -> "Inputs":
        """One number for a `size` is the shorter side before a crop, and else a square's."""
        sides, cropped = (None if value is None else parse_size(value) for value in (size, crop))
        if sides is not None and cropped is None:
            sides = as_pair(sides)
        return cls(sides, None if cropped is None else as_pair(cropped), interpolation, *map(_per_channel, (mean, std)))

    @property
    def shape(self) -> tuple[int, int] | None:
        """What the network is to see, if the user has said."""
        return self.crop or (None if self.size is None else as_pair(self.size))

    def over(self, found: Found, conversion: Conversion, source_size: tuple[int, int] | None) -> Preprocessing:
        """A size of the user's comes without the checkpoint's crop. That of any source images is the last resort."""
        fields: dict[str, Any] = {"size": source_size} | found.inputs | ({} if self.size is None else {"crop": None})
        fields |= {name: value for name, value in vars(self).items() if value is not None}
        if unclear := dict.fromkeys(value for value in fields.values() if isinstance(value, Unclear)):
            raise DhdError(" ".join(unclear))
        if found.architecture and "mean" not in fields:
            raise DhdError(
                f"{found.architecture.name}: nothing, such as a preprocessor_config.json, says how its images are "
                "scaled. Give --size, --mean and --std."
            )
        if fields["size"] is None:
            raise DhdError("Nothing says what size of image the model takes. Give --size, and its --mean and --std.")
        if max(fields.get("mean") or [0]) > 1:
            warnings.warn("The mean is above 1. Divide --mean and --std by 255 if they are for bytes.", stacklevel=3)
        return Preprocessing(**fields, **vars(conversion))


class Unclear(str):
    """In place of a setting that the user has to give, the message that says so."""


def with_noted(usual: dict[str, Any], weights: Weights | None) -> dict[str, Any]:
    """The fields of a `Preprocessing`: the `usual` ones, and over them those that were saved beside the `weights`.

    In place of a size and a crop, `usual` may have timm's `shape`, `crop_pct` and `crop_mode`.
    """
    fields = dict(usual)
    path, notes = (weights.path, weights.notes) if weights else ("", {})

    def unclear(key: str, *names: str) -> dict[str, Unclear]:
        flags = " and ".join(f"--{name}" for name in names)
        return dict.fromkeys(names, Unclear(f"{path}: dhd cannot follow its saved {key}. Give {flags}."))

    for key, value in notes.items():
        if isinstance(value, Saved) and "transform" in str(key):
            fields |= unclear(key, "size", "mean", "std")
    for name, (keys, read) in _NOTED.items():
        if key := next((key for key in keys if str(notes.get(key, ""))), ""):
            try:
                fields[name] = read(notes[key])
            except (TypeError, ValueError, RuntimeError, LookupError, DhdError):
                fields |= unclear(key, name if name in ("mean", "std", "interpolation") else "size")
    shape, share, mode, resized = (fields.pop(name, None) for name in ("shape", "crop_pct", "crop_mode", "resized"))
    if shape is None or isinstance(fields.get("size"), Unclear):
        return fields
    if share and not resized:
        resized = tuple(int(side / share) for side in shape)
        resized = resized[0] if mode != "squash" and shape[0] == shape[1] else resized
    if resized:
        return fields | {"size": resized, "crop": shape}
    return fields if shape == fields.get("crop") else fields | {"size": shape, "crop": None}


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(torch.as_tensor(value).flatten()[-2:].long().expand(2).tolist())


def _colours(value: Any) -> tuple[float, ...]:
    numbers = torch.tensor(_per_channel(value), dtype=torch.float64).expand(3)
    if numbers.max() > 1:
        raise ValueError("they are for another scale of pixels")
    return tuple(numbers.tolist())


def _one_of(*known: str) -> Callable[[Any], str]:
    return lambda value: known[known.index(value)]


# The keys under which each is saved, in order of preference, and how it is read.
_NOTED: dict[str, tuple[Sequence[str], Callable[[Any], object]]] = {
    "shape": (("val_crop_size", "crop_size", "img_size", "image_size", "input_size"), _shape),
    "resized": (("val_resize_size", "resize_size"), lambda size: size if isinstance(size, int) else _shape(size)),
    "crop_pct": (("crop_pct",), float),
    "crop_mode": (("crop_mode",), _one_of("center", "squash")),
    "interpolation": (("interpolation",), _one_of(*INTERPOLATIONS)),
    **{
        name: ([start + name for start in ("", "norm_", "normalize_", "image_", "img_", "pixel_")], _colours)
        for name in ("mean", "std")
    },
}


def _per_channel(values: Numbers | None) -> tuple[float, ...] | None:
    if values is None:
        return None
    try:
        parts = (
            [float(part) for part in values.strip("[]() ").replace(",", " ").split()]
            if isinstance(values, str)
            else values
        )
        numbers = torch.as_tensor(parts, dtype=torch.float64).flatten()
    except (TypeError, ValueError, RuntimeError):
        numbers = torch.tensor([torch.nan])
    if not numbers.isfinite().all():
        raise DhdError(f"mean and std are numbers for pixels from 0 to 1, such as 0.485,0.456,0.406, not {values!r}.")
    return tuple(numbers.tolist())
