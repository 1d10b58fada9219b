"""Typed settings, with one set of defaults for each kind of backbone and none for any data set."""

import math
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, Self

from dhd.errors import DhdError, check_range, did_you_mean
from dhd.model.tuning import Tuning

Value = float | bool | str

_WARM_UP, _SHORTEST_WARM_UP = 0.1, 50
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(
    default: Value,
    *,
    frozen: Value | None = None,
    fine_tuned: Value | None = None,
    partial: Value | None = None,
    within: tuple[float, float] = (0, math.inf),
    choices: tuple[str, ...] = (),
) -> Any:
    """A dataclass field of `default`'s type, with other defaults for pretrained backbones.

    `partial` is `fine_tuned` unless it is given. A number has to lie `within` a range, and text has to be one of
    `choices`.
    """
    defaults = {
        Tuning.FROZEN: frozen,
        Tuning.FINE_TUNED: fine_tuned,
        Tuning.PARTIAL: fine_tuned if partial is None else partial,
    }
    return field(default=default, metadata={"defaults": defaults, "within": within, "choices": choices})


@dataclass(frozen=True)
class Schedule:
    """The settings of every method, for AdamW.

    `backbone_rate` is the backbone's learning rate as a part of `lr`. With `anneal`, each stage warms up over
    a tenth of its steps (50 at least) and decays along a cosine.
    """

    steps: int = setting(1500, frozen=400, fine_tuned=1000, within=(1, math.inf))
    lr: float = setting(1e-3)
    backbone_rate: float = setting(1.0, fine_tuned=0.01)
    weight_decay: float = setting(0.02)
    anneal: bool = setting(True)
    source_batch: int = setting(32, within=(1, 65536))
    target_batch: int = setting(32, within=(1, 65536))

    def rate(self, step: int, steps: int) -> float:
        """The part of the full learning rate that a step of a stage takes."""
        if not self.anneal:
            return 1.0
        warmth = min(1, (step + 1) / max(_WARM_UP * steps, _SHORTEST_WARM_UP))
        return warmth * (1 + math.cos(math.pi * step / steps)) / 2

    @classmethod
    def defaults(cls, regime: Tuning) -> Self:
        """The defaults for a kind of backbone."""
        special = {entry.name: entry.metadata.get("defaults", {}).get(regime) for entry in fields(cls)}
        return cls(**{name: value for name, value in special.items() if value is not None})

    def for_a_stream(self, regime: Tuning) -> Self:
        """These defaults, with any that differ on a stream."""
        return self

    def updated(self, changes: Mapping[str, object]) -> Self:
        """With a user's changes, given as values or as text, each checked."""
        known = {entry.name: entry for entry in fields(self)}
        if unknown := [name for name in changes if name not in known]:
            hint = did_you_mean(unknown[0], known)
            raise DhdError(f"There is no setting {unknown[0]!r}.{hint} The settings are {', '.join(known)}.")
        return replace(self, **{name: _parsed(known[name], value) for name, value in changes.items()})


def _parsed(entry: Field[Any], value: object) -> Any:
    text = str(value).strip().lower()
    if isinstance(entry.default, bool):
        if text not in _TRUTH:
            raise DhdError(f"{entry.name} is true or false, not {value!r}.")
        return _TRUTH[text]
    if isinstance(entry.default, str):
        choices = entry.metadata.get("choices")
        if choices and text not in choices:
            raise DhdError(f"{entry.name} is {' or '.join(choices)}, not {value!r}.{did_you_mean(text, choices)}")
        return text if choices else str(value)
    whole = isinstance(entry.default, int) and entry.type not in (float, "float")
    try:
        number = int(text) if whole else float(text)
    except ValueError:
        raise DhdError(f"{entry.name} takes a {'whole ' * whole}number, not {value!r}.") from None
    check_range(entry.name, number, *entry.metadata.get("within", (-math.inf, math.inf)))
    return number
