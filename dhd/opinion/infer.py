"""The one way from witnesses, shares and labels to class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.correcting import Labels, corrected
from dhd.opinion.doubting import Signs
from dhd.opinion.settling import settle
from dhd.opinion.witness import Witness, directions, mean_of, standard_scores

USUAL = Constants()
_FOLDS = 20


@dataclass(frozen=True)
class Opinion:
    """Class `probabilities` [n, classes] for a target's images.

    Attributes:
        doubt: "unknown_shares" or "misleading_clusters" if the `settled` probabilities may be worse than the first
            witness's own, which are then the answer. Shares settle the first doubt, and labels both.
        signs: What that rests on.
        scored: The witnesses' joint probabilities, before any settling.
    """

    probabilities: Tensor
    doubt: str | None
    signs: Signs
    scored: Tensor
    settled: Tensor
    company: Company
    constants: Constants

    @torch.no_grad()
    def given(self, labels: Labels) -> "Opinion":
        """With those `labels` in place of any that it had. It takes a few milliseconds."""
        if not len(labels.places):
            return self
        scores = corrected(torch.stack([self.scored, self.settled]), self.company.directions, labels, self.constants)
        return replace(self, probabilities=settle(scores, self.company, self.constants, unbiasing=0), doubt=None)

    def cross_fitted(self, labels: Labels, groups: Tensor | None = None) -> Tensor:
        """Each labelled image's probabilities from an opinion that has no label of its group of near-duplicates."""
        groups = self.company.groups[labels.places] if groups is None else groups
        folds = groups.unique(return_inverse=True)[1] % _FOLDS
        probabilities = torch.zeros(len(folds), labels.classes)
        for held in (folds == fold for fold in folds.unique()):
            unseen = replace(self, probabilities=self.settled).given(labels.only(~held)).probabilities
            probabilities[held, : unseen.shape[1]] = unseen[labels.places[held]]
        return probabilities


@torch.no_grad()
def infer(
    witnesses: Sequence[Witness],
    *,
    shares: Tensor | None = None,
    labels: Labels | None = None,
    counts: Tensor | None = None,
    unbiasing: float = 1.0,
    constants: Constants | None = None,
) -> Opinion:
    """The answer does not change when a space or scores are shifted or scaled, or classes or images are reordered.

    Args:
        witnesses: The first has scores, and is the one whose answers stand in doubt.
        shares: Each class's rough share of the images.
        labels: The true classes of some of them.
        counts: How many images each row stands for, where some rows are means.
        unbiasing: The part of the scores' bias that is taken away.
        constants: Other than the usual ones.
    """
    constants, first = constants or USUAL, witnesses[0]
    assert first.scores is not None
    counts = torch.ones(len(first.scores), 1) if counts is None else counts[:, None]
    company = Company(directions(witnesses, counts), counts, constants)
    opinion = opinion_among(company, *standard_scores(witnesses, counts), first, shares, constants, unbiasing)
    return opinion if labels is None else opinion.given(labels)


def opinion_among(
    company: Company, scores: Tensor, means: Tensor, first: Witness, shares: Tensor | None, constants: Constants,
    unbiasing: float = 1.0,
) -> Opinion:  # fmt: skip
    """From the `standard_scores` and their `means`."""
    # The best class's score is given the same size however many classes there are.
    weight = constants.scores / mean_of(scores.amax(1, keepdim=True), company.counts).clamp(min=0.1)
    settled = settle(weight * (scores + means), company, constants, shares, unbiasing)
    assert first.scores is not None
    signs = Signs.of(first.scores.argmax(1), settled.argmax(1), scores, company, constants.rounds)
    doubt = signs.doubt(constants, told=shares is not None)
    scored, answer = (weight * (scores + means)).softmax(1), first.scores.softmax(1) if doubt else settled
    return Opinion(answer, doubt, signs, scored, settled, company, constants)


@torch.no_grad()
def graded(scores: Tensor, witnesses: Sequence[Witness]) -> Tensor:
    """A table's `scores`, which may be all or nothing, joined by what those of the other images predict of them."""
    counts, mean = torch.ones(len(scores), 1), scores.mean(0)
    predicted = Company(directions(witnesses, counts), counts, USUAL).regression(scores - mean)
    joined = predicted.lerp(scores - mean, USUAL.own_answer)
    return mean + joined * (scores - mean).norm() / joined.norm().clamp(min=1e-12)
