"""Where the same target and source images lie in each model's features."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dhd.diagnostics.outputs import Outputs
from dhd.model.memory import first_of_each_class
from dhd.model.model import Model
from dhd.report.colours import CLASSES
from dhd.report.content import FeatureMap

_TARGET_IMAGES, _SOURCE_IMAGES_A_CLASS, _FEWEST_DISTINCT = 600, 5, 4
_PERPLEXITY, _ITERATIONS = 30.0, 400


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


def _source_features(model: Model, classes: Tensor) -> tuple[Tensor, np.ndarray]:
    memory = model.memory[model.memory.stage == 0]
    wanted = torch.zeros(len(model.classes), dtype=torch.long).index_fill(0, classes, _SOURCE_IMAGES_A_CLASS)
    memory = memory[first_of_each_class(memory.labels, wanted)]
    if not len(memory):
        return torch.empty(0, model.features), memory.labels.numpy()
    embeddings = model.encoder.fitted_batches(memory.images) if memory.embeddings is None else [memory.embeddings]
    return model.observe(embeddings).features, memory.labels.numpy()


def _project(features: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    """t-SNE. Starting from a shrunken `earlier` map of the same images keeps the clusters about where they were."""
    from sklearn.manifold import TSNE

    start = "pca" if earlier is None else 1e-4 * earlier / earlier.std()
    perplexity = min(_PERPLEXITY, len(features) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_ITERATIONS, metric="cosine", init=start, random_state=0)
    return tsne.fit_transform(features)
