"""How far a target's classes have moved from the source's, whatever their shares."""

import torch
from torch.nn import functional

from dhd.scores.outputs import Outputs


def shift(outputs: Outputs) -> float:
    """The part of the images' squared distance from their source class that is the class's own displacement.

    It is about 0 for more images of the source, and from 0.2 to 0.5 between the domains of Office-31.
    """
    predicted, vectors = outputs.predicted, outputs.points
    counts = predicted.bincount(minlength=len(outputs.landmarks))
    centres = torch.zeros_like(outputs.landmarks).index_add(0, predicted, vectors) / counts.clamp(min=1)[:, None]
    within, total = (
        float(functional.mse_loss(vectors, around[predicted], reduction="sum"))
        for around in (centres, outputs.landmarks)
    )
    free = len(vectors) - int((counts > 0).sum())
    return 1 - (within / free) / (total / len(vectors)) if free and total else 0.0
