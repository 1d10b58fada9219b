"""Typed settings, with one set of defaults for each kind of backbone and none for any data set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Self

from dhd.errors import DhdError, check_range, did_you_mean


class Regime(StrEnum):
    """What happens to the backbone during a run."""

    SMALL = "small"
    FROZEN = "frozen"
    FINE_TUNED = "fine-tuned"

    @classmethod
    def of(cls, pretrained: bool, fine_tune: bool) -> "Regime":
        """The small net always trains, and a pretrained backbone only on request."""
        return cls.SMALL if not pretrained else cls.FINE_TUNED if fine_tune else cls.FROZEN


def setting(
    default: float,
    *,
    frozen: float | None = None,
    fine_tuned: float | None = None,
    within: tuple[float, float] = (0, math.inf),
) -> Any:
    """A field of `default`'s type, with other defaults for pretrained backbones, and its range."""
    defaults = {Regime.FROZEN: frozen, Regime.FINE_TUNED: fine_tuned}
    return field(default=default, metadata={"defaults": defaults, "within": within})


@dataclass(frozen=True)
class Schedule:
    """AdamW, with a linear warm-up over a tenth of the steps (50 at least) and a cosine decay."""

    steps: int = setting(1500, frozen=400, fine_tuned=1000, within=(1, math.inf))
    lr: float = setting(1e-3)
    # The backbone's learning rate, as a part of `lr`.
    backbone_rate: float = setting(1.0, fine_tuned=0.01)
    weight_decay: float = setting(0.02)
    source_batch: int = setting(32, within=(1, 65536))
    target_batch: int = setting(32, within=(1, 65536))

    @classmethod
    def defaults(cls, regime: Regime) -> Self:
        """The defaults for a kind of backbone."""
        special = {entry.name: entry.metadata["defaults"].get(regime) for entry in fields(cls)}
        return cls(**{name: value for name, value in special.items() if value is not None})

    def updated(self, changes: Mapping[str, object]) -> Self:
        """With a user's changes, given as numbers or as text, each checked."""
        known = {entry.name: entry for entry in fields(self)}
        checked: dict[str, Any] = {}
        for name, value in changes.items():
            if name not in known:
                hint = did_you_mean(name, known)
                raise DhdError(f"There is no setting {name!r}.{hint} The settings are {', '.join(known)}.")
            whole = isinstance(known[name].default, int)
            try:
                checked[name] = int(str(value)) if whole else float(str(value))
            except ValueError:
                raise DhdError(f"{name} takes a {'whole ' * whole}number, not {value!r}.") from None
            check_range(name, checked[name], *known[name].metadata["within"])
        return replace(self, **checked)
