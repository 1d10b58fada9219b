"""Distances between the two domains' features: DAN and Deep CORAL."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses
from dhd.methods.registry import register
from dhd.methods.replay import AlignmentSettings, Replay
from dhd.methods.settings import setting

_BANDWIDTHS = tuple(2.0**power for power in range(-3, 2))


@dataclass(frozen=True)
class DiscrepancySettings(AlignmentSettings):
    """`weight` is that of the distance."""

    weight: float = setting(1.0)


@register("dan")
class Dan(Replay):
    """The maximum mean discrepancy under five Gaussian kernels (Long et al., ICML 2015)."""

    Settings = DiscrepancySettings
    verbs = ("adapt", "stream")

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        source, target = _whole_sides(features, batch)
        joint, split = torch.cat([source, target]), len(source)
        # Through a matrix product, equal rows would be rounding noise apart, and that noise the bandwidth.
        distances = torch.cdist(joint, joint, compute_mode="donot_use_mm_for_euclid_dist").square()
        spread = distances.detach().mean().clamp(min=1e-8)
        kernel = torch.stack([(-distances / (2 * width * spread)).exp() for width in _BANDWIDTHS]).sum(0)
        within = _mean_of_pairs(kernel[:split, :split]) + _mean_of_pairs(kernel[split:, split:])
        return {"mmd": self.settings.weight * (within - 2 * kernel[:split, split:].mean())}


@register("coral")
class Coral(Replay):
    """The distance between the features' covariances (Sun and Saenko, ECCV Workshops 2016)."""

    Settings = DiscrepancySettings
    verbs = ("adapt", "stream")

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        source, target = map(_covariance, _whole_sides(features, batch))
        return {"coral": self.settings.weight * (source - target).square().mean() / 4}


def _whole_sides(features: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    source, target = features.float().tensor_split([batch.num_source])
    return batch.gather(source), batch.gather(target)


def _mean_of_pairs(kernel: Tensor) -> Tensor:
    """Without a row's pair with itself. A single row has no pairs, and gives 0."""
    return (kernel.sum() - kernel.trace()) / max(1, len(kernel) * (len(kernel) - 1))


def _covariance(rows: Tensor) -> Tensor:
    centred = rows - rows.mean(0)
    return centred.T @ centred / max(1, len(rows) - 1)
