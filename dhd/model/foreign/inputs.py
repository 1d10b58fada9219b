"""How an attached classifier's images are prepared: what the user says, over what its files say."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from dhd.data.batches.preprocessing import Preprocessing, as_pair
from dhd.data.batches.sizes import parse_size
from dhd.data.images.conversion import Conversion
from dhd.errors import DhdError
from dhd.model.foreign.found import Found
from dhd.model.foreign.weights import Weights

Size = int | str | Sequence[int]
Numbers = float | str | Sequence[float]

_NOTED_SIZES = ("val_crop_size", "img_size", "image_size", "input_size")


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
        if found.architecture and "mean" not in fields:
            raise DhdError(
                f"{found.architecture.name}: has no preprocessor_config.json. Give --size, --mean and --std."
            )
        if fields["size"] is None:
            raise DhdError("Nothing says what size of image the model takes. Give --size, and its --mean and --std.")
        if max(fields.get("mean") or [0]) > 1:
            warnings.warn("The mean is above 1. Divide --mean and --std by 255 if they are for bytes.", stacklevel=3)
        return Preprocessing(**fields, **vars(conversion))


def noted_inputs(weights: Weights) -> dict[str, Any]:
    """The `input_size`, `mean` and `std` that were saved beside the weights, in timm's form, or None."""

    def noted(keys: Sequence[str], read: Callable[[Any], object]) -> object:
        for key in filter(weights.notes.__contains__, keys):
            try:
                return read(weights.notes[key])
            except (TypeError, ValueError, RuntimeError, DhdError):
                warnings.warn(f"{weights.path}: its {key} cannot be read. Check the preprocessing.", stacklevel=1)
        return None

    def size(value: Any) -> tuple[int, ...]:
        return 3, *torch.as_tensor(value).flatten()[-2:].long().expand(2).tolist()

    def colours(value: Any) -> tuple[float, ...]:
        return tuple(torch.tensor(_per_channel(value), dtype=torch.float64).expand(3).tolist())

    return {"input_size": noted(_NOTED_SIZES, size), "mean": noted(["mean"], colours), "std": noted(["std"], colours)}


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
