"""The check that an exported file computes what torch does."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dhd_export.contract import DRIFT, PROBABILITIES, REVIEW
from dhd_export.errors import ExportError, root_cause
from dhd_export.graph import Graph

# Drift is a rank, so it magnifies a small change in the score behind it.
_ABSOLUTE_TOLERANCES = {PROBABILITIES: 1e-3, DRIFT: 1e-2, REVIEW: 0.0}
# Features and logits have no natural scale, so theirs is a share of the largest value.
_RELATIVE_TOLERANCE = 1e-3


def synthetic_images(count: int, height: int, width: int) -> Tensor:
    """Seeded uint8 images with colour ramps, sharp stripes and grain. Plain noise would resize to grey."""
    generator = torch.Generator().manual_seed(count * height + width)

    def draw(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator)

    rows = torch.linspace(-1, 1, height).view(1, -1, 1, 1)
    columns = torch.linspace(-1, 1, width).view(1, 1, -1, 1)
    ramps = draw(1, 1, 3) + (draw(1, 1, 3) - 0.5) * rows + (draw(1, 1, 3) - 0.5) * columns
    stripes = torch.sin(12 * (draw(1, 1, 1) * rows + draw(1, 1, 1) * columns)).sign()
    pixels = ramps + 0.3 * draw(1, 1, 3) * stripes + 0.2 * (draw(height, width, 3) - 0.5)
    return (255 * pixels.clamp(0, 1)).to(torch.uint8)


def probe_images(height: int, width: int) -> list[Tensor]:
    """Batches that need no resize, shrinking and stretching, and the smallest input there is."""
    shapes = [(1, height, width), (3, 2 * height + 1, 3 * width + 2), (4, height // 2 + 1, width // 3 + 1)]
    return [synthetic_images(*shape) for shape in [*shapes, (1, 1, 1)]]


@torch.no_grad()
def check_parity(graph: Graph, exported: Callable[[Tensor], Sequence[Tensor]]) -> dict[str, float]:
    """Each output's largest difference over the probes. Raises `ExportError` if one is too large."""
    largest = dict.fromkeys(graph.outputs, 0.0)
    for probe in graph.probes:
        where = f"on an input of shape {list(probe.shape)}"
        expected = graph.module(probe)[: len(graph.outputs)]
        try:
            actual = exported(probe)
        except Exception as error:
            raise ExportError(f"it fails {where}: {root_cause(error)}") from None
        for name, ours, theirs in zip(graph.outputs, expected, actual, strict=True):
            if ours.shape != theirs.shape:
                raise ExportError(f"`{name}` has shape {list(theirs.shape)}, not {list(ours.shape)}, {where}")
            # A model that knows no domain has no drift.
            if name == DRIFT and ours.isnan().all() and theirs.isnan().all():
                continue
            if not (ours.isfinite().all() and theirs.isfinite().all()):
                raise ExportError(f"`{name}` is not finite {where}")
            difference = float((ours.float() - theirs.float()).abs().max())
            allowed = _ABSOLUTE_TOLERANCES.get(name, _RELATIVE_TOLERANCE * max(1.0, float(ours.float().abs().max())))
            if difference > allowed:
                raise ExportError(f"`{name}` differs from torch by {difference:.2g} (limit {allowed:.2g}) {where}")
            largest[name] = max(largest[name], difference)
    return largest
