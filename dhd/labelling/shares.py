"""What a user says of the target's class shares."""

import math
import re
from collections.abc import Mapping

import torch
from torch import Tensor

from dhd.errors import DhdError, did_you_mean

Shares = str | Mapping[str, float]
"""`CLASS=SHARE,...`, the same as a dictionary, "equal" or "source"."""

# Rough shares may sum to this much while they leave classes unnamed.
_ROUGHLY_ALL = 1.2


def parse_shares(given: Shares | None, classes: list[str], source: Tensor | None = None) -> Tensor | None:
    """Each class's share. Those that are not named divide the rest."""
    if given is None:
        return None
    if isinstance(given, str) and given.strip().lower() == "source":
        if source is None or not source.any():
            raise DhdError("The source's class shares are unknown, since the model has seen no source. Name them.")
        return source
    named = {} if isinstance(given, str) and given.strip().lower() == "equal" else _named(given, classes)
    total, unnamed = sum(named.values()), len(classes) - len(named)
    if total > _ROUGHLY_ALL if unnamed else not total:
        raise DhdError(f"The shares sum to {total:g}, and should sum to about 1. Write them as 0.98 or as 98%.")
    shares = torch.tensor([named.get(name, max(0.0, 1 - total) / max(1, unnamed)) for name in classes])
    return shares / shares.sum()


def _named(given: Shares, classes: list[str]) -> dict[str, float]:
    pairs: list[tuple[str, object]] = []
    if isinstance(given, Mapping):
        pairs = [(str(name), share) for name, share in given.items()]
    elif isinstance(given, str) and not re.sub(pair := r"(.+?)=([^=,]+)(?:,|$)", "", given).strip():
        pairs = [(name if name in classes else name.strip(), share) for name, share in re.findall(pair, given)]
    if not pairs:
        raise DhdError(f"The shares are equal, source, or CLASS=SHARE,... as in {classes[0]}=0.9, and not {given!r}.")
    named: dict[str, float] = {}
    for name, share in pairs:
        if name not in classes:
            raise DhdError(f"The shares name {name!r}, which is no class of the model.{did_you_mean(name, classes)}")
        if name in named:
            raise DhdError(f"The shares name {name!r} twice.")
        text = str(share).strip()
        try:
            named[name] = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            named[name] = math.nan
        if not 0 <= named[name] < math.inf:
            raise DhdError(f"The share of {name!r} is a number such as 0.9 or 90%, and not {text!r}.")
    return named
