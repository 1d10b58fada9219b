"""A classifier from elsewhere, with what its files say about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from dhd.model.backbones import Architecture


@dataclass(frozen=True)
class Found:
    """`modules` are a whole classifier, or its features and its classifier.

    `architecture` builds them again, and is None for a user's own. `inputs` are those fields of a `Preprocessing`
    that the files give. An `original`, which cannot be used as it is, gives the answers that they have to give.
    """

    modules: tuple[nn.Module, ...]
    architecture: Architecture | None = None
    classes: Sequence[str] | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    original: nn.Module | None = None
