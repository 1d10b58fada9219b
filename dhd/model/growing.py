"""Giving a model classes that its source lacked."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.errors import DhdError
from dhd.model.model import Model
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics


def check_growable(model: Model) -> None:
    """Refuse a classifier of the user's own that has no place for another class."""
    last = _last_layer(model.network.classifier)
    if last is None or last.out_features != len(model.classes):
        raise DhdError("New classes need a classifier that ends in an nn.Linear with one output a class.")


@torch.no_grad()
def add_outputs(head: nn.Module, count: int) -> None:
    """Each new logit starts as the mean of the others, less 1 if there is a bias, so that no prediction changes."""
    if count and (last := _last_layer(head)):
        last.out_features += count
        last.weight = nn.Parameter(_with_means(last.weight, count, 0))
        if last.bias is not None:
            last.bias = nn.Parameter(torch.cat([last.bias, (last.bias.mean() - 1).expand(count)]))


def add_classes(model: Model, classes: list[str]) -> None:
    """Make `classes`, which begin with its own, those of `model`. It knows no image of the new ones yet."""
    if not (count := len(classes) - len(model.classes)):
        return
    model.classes, model.target_head = list(classes), None
    for learner in (model.network, *model.peers):
        assert isinstance(learner, Network)
        add_outputs(learner.classifier, count)
    if model.source.source_head is not None:
        add_outputs(model.source.source_head, count)
    if "cdan" in model.source.scalar_heads:
        warnings.warn("The cdan source head is dropped, since it cannot read a new class.", stacklevel=1)
        del model.source.scalar_heads["cdan"]
    old, profile = model.source.statistics, model.source.profile
    counts = functional.pad(old.counts, (0, count))
    model.source.statistics = ClassStatistics(_with_means(old.mean, count, 0), _with_means(old.std, count, 0), counts)
    model.source.profile = replace(
        profile,
        shares=functional.pad(profile.shares, (0, count)),
        confusion=functional.pad(profile.confusion, (0, count, 0, count)),
        pixel_means=_with_means(profile.pixel_means, count, 1),
        directions=_with_means(profile.directions, count, 1),
        signal_means=_with_means(profile.signal_means, count, 1),
        class_drift=functional.pad(profile.class_drift, (0, 0, 0, count)),
    )


def describe_new_classes(model: Model, embeddings: Tensor, labels: Tensor) -> None:
    """Give each class without statistics those of its labelled images, so that later runs do not forget it."""
    if not model.source.statistics.known:
        return
    old, seen = model.source.statistics, ClassStatistics.measure(embeddings, labels, len(model.classes))
    new = (old.counts == 0) & (seen.counts > 0)
    # So few images give a mean, and no spread.
    model.source.statistics = ClassStatistics(
        seen.mean.where(new[:, None], old.mean), old.std, old.counts + new * seen.counts
    )


def _last_layer(head: nn.Module) -> nn.Linear | None:
    return next((layer for layer in reversed([*head.modules()]) if isinstance(layer, nn.Linear)), None)


def _with_means(values: Tensor, count: int, axis: int) -> Tensor:
    return torch.cat([values, *[values.mean(axis, keepdim=True)] * count], axis)
