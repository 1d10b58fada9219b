"""A stream's earlier batches as a witness: the mean of each class, and no image."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from dhd.opinion.infer import Opinion, infer
from dhd.opinion.witness import Witness

# A sum over fewer images would show them.
_FEWEST_SUMMED = 3
# The sums follow about this many images a class, so that they move on with the domain.
_WINDOW = 50


class Earlier(nn.Module):
    """Fading `sums` of each class's scores and points, with their `counts`."""

    sums: Tensor
    counts: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(classes, classes + width))
        self.register_buffer("counts", torch.zeros(classes))

    def meet(self, batch: Witness, shares: Tensor | None) -> Opinion:
        """The opinion whose first rows are the `batch`'s, which then joins the sums."""
        assert batch.scores is not None
        assert batch.space is not None
        rows, seen, (images, classes) = torch.cat([batch.scores, batch.space], 1), self.counts >= 1, batch.scores.shape
        scores, space = torch.cat([rows, self.sums[seen] / self.counts[seen, None]]).tensor_split([classes], 1)
        counts = torch.cat([torch.ones(images), self.counts[seen]])
        opinion = infer([Witness(scores, space, batch.weights)], shares=shares, counts=counts)

        members = one_hot(opinion.probabilities[:images].argmax(1), classes).float()
        members *= members.sum(0) >= _FEWEST_SUMMED
        fading = (1 - 1 / (_WINDOW * classes)) ** images
        self.sums.mul_(fading).addmm_(members.T, rows)
        self.counts.mul_(fading).add_(members.sum(0))
        return opinion
