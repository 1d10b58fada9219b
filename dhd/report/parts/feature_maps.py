"""Where the same target and source images lie in each model's features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dhd.data import ImageSet
from dhd.model.embedder import Embedder
from dhd.model.memory import first_of_each_class
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.report.parts.colours import CLASSES
from dhd.report.parts.content import FeatureMap
from dhd.scores.outputs import Outputs

_TARGET_IMAGES, _SOURCE_IMAGES_A_CLASS, _FEWEST_DISTINCT = 600, 5, 4
_PERPLEXITY, _ITERATIONS = 30.0, 400
_STREAM_IMAGES, _CELLS_A_SIDE, _SMALLEST_GROUP = 400, 12, 3


def feature_maps(views: Mapping[str, tuple[Model, Outputs]]) -> dict[str, FeatureMap]:
    """A map for each model, given its outputs on a shuffled target. There are none if one has nothing to lay out."""
    predicted = torch.stack([outputs.predicted for _, outputs in views.values()])
    counts = predicted.flatten().bincount(minlength=len(next(iter(views.values()))[0].classes))
    classes = counts.argsort(descending=True, stable=True)[: len(CLASSES)].sort().values
    # An image is shown if any of the models puts it in one of these classes, so that the sample flatters none.
    shown = torch.isin(predicted, classes).any(0).nonzero()[:_TARGET_IMAGES, 0]
    maps, points = {}, None
    for name, (model, outputs) in views.items():
        source, labels = _source_features(model, classes)
        features = torch.cat([outputs.features[shown], source]).float()
        if len(features.unique(dim=0)) < _FEWEST_DISTINCT or features.shape[1] < 2:
            return {}
        points = _project(features.numpy(), points)
        target_points, source_points = np.split(points, [len(shown)])
        maps[name] = FeatureMap(
            classes.tolist(), target_points, outputs.predicted[shown].numpy(), source_points, labels
        )
    return maps


def stream_maps(first: Model, last: Model, images: ImageSet, tuning: Tuning) -> dict[str, FeatureMap]:
    """Maps of a stream's stored `images`, of which a sample is read again. No one image gets a point, or is cached."""
    sample = images.subset(np.random.default_rng(0).permutation(len(images))[:_STREAM_IMAGES])
    before = Embedder(first.encoder, cached=False).embed(sample)
    after = Embedder(last.encoder, cached=False).embed(sample) if tuning.moves_backbone else before
    maps = feature_maps({"Before": (first, first.observe([before])), "After": (last, last.observe([after]))})
    groups = {name: pooled(layout) for name, layout in maps.items()}
    return groups if all(len(layout.points) for layout in groups.values()) else {}


def pooled(layout: FeatureMap) -> FeatureMap:
    """One point for the target images that share a class and a cell of a grid. Small groups are left out."""
    everything = np.concatenate([layout.points, layout.source_points])
    cells = (layout.points - everything.min(0)) // (np.ptp(everything, axis=0).max() / _CELLS_A_SIDE)
    keys = np.column_stack([layout.predicted, cells.astype(int)])
    groups, group_of, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(group_of.ravel(), weights=axis) for axis in layout.points.T])
    kept = counts >= _SMALLEST_GROUP
    return replace(layout, points=(sums / counts[:, None])[kept], predicted=groups[kept, 0], counts=counts[kept])


def _source_features(model: Model, classes: Tensor) -> tuple[Tensor, np.ndarray]:
    memory = model.source.memory.of_source
    wanted = torch.zeros(len(model.classes), dtype=torch.long).index_fill(0, classes, _SOURCE_IMAGES_A_CLASS)
    memory = memory[first_of_each_class(memory.labels, wanted)]
    if not len(memory):
        return torch.empty(0, model.features), memory.labels.numpy()
    return model.observe(Embedder(model.encoder).batches(memory)).features, memory.labels.numpy()


def _project(features: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    """t-SNE. Starting from a shrunken `earlier` map of the same images keeps the clusters about where they were."""
    from sklearn.manifold import TSNE

    start = "pca" if earlier is None else 1e-4 * earlier / earlier.std()
    perplexity = min(_PERPLEXITY, len(features) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_ITERATIONS, metric="cosine", init=start, random_state=0)
    return tsne.fit_transform(features)
