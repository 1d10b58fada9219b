"""A stream's earlier batches as a witness: the mean of each class, and no image."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from dhd.opinion.infer import USUAL, infer
from dhd.opinion.witness import Witness

# A sum over fewer images would show them.
_FEWEST_SUMMED = 3
# The sums follow about this many images a class, so that they move on with the domain.
_WINDOW = 50


class Earlier(nn.Module):
    """Fading `sums` of each class's scores and points, with their `counts`.

    One batch is too small to judge an opinion by. So `answers` counts the first and the settled ones, and `signs`
    sums what was changed and how foreign the clusters were, over all batches.
    """

    sums: Tensor
    counts: Tensor
    answers: Tensor
    signs: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(classes, classes + width))
        self.register_buffer("counts", torch.zeros(classes))
        self.register_buffer("answers", torch.zeros(2, classes))
        self.register_buffer("signs", torch.zeros(2))

    def meet(self, batch: Witness, shares: Tensor | None) -> Tensor:
        """The class probabilities of a `batch`, which then joins the sums."""
        assert batch.scores is not None
        assert batch.space is not None
        rows, seen, (images, classes) = torch.cat([batch.scores, batch.space], 1), self.counts > 1, batch.scores.shape
        scores, space = torch.cat([rows, self.sums[seen] / self.counts[seen, None]]).tensor_split([classes], 1)
        counts = torch.cat([torch.ones(images), self.counts[seen]])
        constants = replace(USUAL, crowd=0)  # The counts leave out small lots, so they make a rare class look rarer.
        opinion = infer([Witness(scores, space, batch.weights)], shares=shares, counts=counts, constants=constants)

        fading, settled = (1 - 1 / (_WINDOW * classes)) ** images, opinion.settled[:images]
        answers = torch.stack([batch.scores, settled]).argmax(2)
        self.answers.mul_(fading).add_(one_hot(answers, classes).sum(1))
        self.signs.mul_(fading).add_(torch.tensor([(answers[0] != answers[1]).sum(), images * opinion.signs.foreign]))
        probabilities = batch.scores.softmax(1) if self.doubt(told=shares is not None) else settled

        members = one_hot(probabilities.argmax(1), classes).float()
        members *= self.counts.mul_(fading) + members.sum(0) >= _FEWEST_SUMMED
        self.sums.mul_(fading).addmm_(members.T, rows)
        self.counts += members.sum(0)
        return probabilities

    def doubt(self, told: bool) -> str | None:
        """As an opinion's, but a batch has too few neighbours to vouch for any change to a crowded class."""
        images = self.answers[0].sum().clamp(min=1)
        (changed, foreign), crowding = self.signs / images, self.answers.amax(1).mean() / images
        if foreign > USUAL.most_foreign:
            return "misleading_clusters"
        risky = changed > USUAL.few_changed and crowding > USUAL.most_crowding
        return "unknown_shares" if risky and not told else None
