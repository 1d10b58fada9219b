"""Weak and strong views of whole batches: of images, or of a frozen backbone's embeddings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dhd.data.batches.distortions import Severity, distort, random_colours, random_warps
from dhd.devices import send
from dhd.errors import DhdError, did_you_mean

KINDS = ("affine", "flip", "colour", "invert", "erase")
# The defaults. Small images are often glyphs, whose mirror image is another class or none.
SMALL_KINDS = ("affine", "colour", "invert", "erase")
PHOTO_KINDS = ("affine", "flip", "colour")

_WEAK_WARP = 0.3
# A standardised embedding may carry its class in a few entries, so fewer are dropped.
_DROPPED, _DROPPED_IF_CENTRED = 0.75, 0.3
# A target's images may be faint already, and their labels are guesses, so they lose less contrast than the source's.
_STRONG, _HARSH = Severity(fade=0.4, patch=0.3, erased=0.56), Severity(fade=0.7, patch=0.8, erased=0.44)


def parse_kinds(kinds: str | Iterable[str]) -> tuple[str, ...]:
    """The allowed kinds in a fixed order, from names, a comma-separated string or "none"."""
    names = kinds.split(",") if isinstance(kinds, str) else kinds
    chosen = {name.strip().lower().replace("color", "colour") for name in names} - {""}
    if chosen == {"none"}:
        return ()
    if unknown := min(chosen - set(KINDS), default=None):
        hint = did_you_mean(unknown, KINDS)
        raise DhdError(f"augment takes any of {', '.join(KINDS)}, or none alone, not {unknown!r}.{hint}")
    return tuple(kind for kind in KINDS if kind in chosen)


class Views(Protocol):
    """Turns samples on the CPU into a network's inputs on its device."""

    def plain(self, samples: Tensor) -> Tensor:
        """The samples as they are."""

    def weak(self, samples: Tensor) -> Tensor:
        """A slight warp."""

    def warped(self, samples: Tensor) -> Tensor:
        """The strong view's warp, in the samples' own colours."""

    def strong(self, samples: Tensor) -> Tensor:
        """Everything that is allowed."""

    def harsh(self, samples: Tensor) -> Tensor:
        """The same in worse light, for training on the source."""


@dataclass(frozen=True)
class ImageViews:
    """uint8 [N, H, W, 3] to float [N, 3, H, W] from 0 to 255, by the allowed `kinds` alone."""

    kinds: tuple[str, ...]
    device: torch.device

    def plain(self, samples: Tensor) -> Tensor:
        return send(samples, self.device).permute(0, 3, 1, 2).float()

    def weak(self, samples: Tensor) -> Tensor:
        return self._send(distort(samples, random_warps(samples, self.kinds, _WEAK_WARP)))

    def warped(self, samples: Tensor) -> Tensor:
        return self._send(distort(samples, random_warps(samples, self.kinds, 1.0)))

    def strong(self, samples: Tensor) -> Tensor:
        return self._recoloured(samples, _STRONG)

    def harsh(self, samples: Tensor) -> Tensor:
        return self._recoloured(samples, _HARSH)

    def _recoloured(self, samples: Tensor, severity: Severity) -> Tensor:
        warps = random_warps(samples, self.kinds, 1.0)
        return self._send(distort(samples, warps, random_colours(len(samples), self.kinds, severity)))

    def _send(self, pixels: Tensor) -> Tensor:
        return send(pixels, self.device)


@dataclass(frozen=True)
class EmbeddingViews:
    """A frozen backbone never sees the images again, so the strong view drops entries, to a `centre` or to 0."""

    device: torch.device
    centre: Tensor | None = None

    def plain(self, samples: Tensor) -> Tensor:
        return send(samples, self.device)

    weak = warped = plain

    def strong(self, samples: Tensor) -> Tensor:
        centre, dropped = (0, _DROPPED) if self.centre is None else (self.centre, _DROPPED_IF_CENTRED)
        offsets = self.plain(samples) - centre
        return centre + offsets * (torch.rand_like(offsets) >= dropped) / (1 - dropped)

    harsh = strong
