"""What a model remembers of its source as numbers, for use after the source is gone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from dhd.drift.domains import KnownDomains
from dhd.model.network import Standardise

_LEAST_SPREAD = 0.01


@dataclass(frozen=True)
class SourceProfile(KnownDomains):
    """How the first network behaved on source images, and the domains that are familiar by now.

    `shares` are the whole source's class shares. The rest is measured on held-out images where
    `held_out` is true, and otherwise on training images, which makes it too optimistic.
    `confusion[true, predicted]` holds counts.
    """

    shares: Tensor
    confusion: Tensor
    held_out: Tensor

    @classmethod
    def measure(cls, shares: Tensor, labels: Tensor, logits: Tensor, held_out: bool, source: KnownDomains) -> Self:
        """From some source images' true `labels` and `logits`."""
        classes = len(shares)
        confusion = (labels * classes + logits.argmax(1)).bincount(minlength=classes**2).view(classes, classes)
        return cls(**source.tensors(), shares=shares, confusion=confusion.int(), held_out=torch.tensor(held_out))

    @classmethod
    def unmeasured(cls, classes: int, domains: KnownDomains) -> Self:
        """Of a source that was never seen. It has an `n` of 0, and none of its figures may be read."""
        return cls.measure(torch.zeros(classes), torch.zeros(0).long(), torch.zeros(0, classes), False, domains)

    @property
    def n(self) -> int:
        """The number of images measured."""
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        """The share of them that was classified correctly."""
        return int(self.confusion.diagonal().sum()) / self.n

    @property
    def class_error(self) -> float:
        """One minus the mean recall of the classes among them."""
        return 1 - float((self.confusion.diagonal() / self.confusion.sum(1)).nanmean())


@dataclass(frozen=True)
class ClassStatistics:
    """The mean and standard deviation [classes, width] of each class's embeddings.

    `counts` are the images behind them. A class with none is never sampled.
    """

    mean: Tensor
    std: Tensor
    counts: Tensor

    @classmethod
    def measure(cls, embeddings: Tensor, labels: Tensor, classes: int) -> "ClassStatistics":
        """From labelled embeddings."""
        counts = labels.bincount(minlength=classes)
        zeros = embeddings.new_zeros(classes, embeddings.shape[1])
        mean = zeros.index_add(0, labels, embeddings) / counts.clamp(min=1)[:, None]
        squares = zeros.index_add(0, labels, (embeddings - mean[labels]).square())
        # One degree of freedom from the pooled variance gives a class of one image a spread too.
        pooled = squares.sum(0) / max(1, len(labels) - int((counts > 0).sum()))
        return cls(mean, ((squares + pooled) / counts.clamp(min=1)[:, None]).sqrt(), counts)

    @classmethod
    def unknown(cls, classes: int, width: int) -> "ClassStatistics":
        """With no image behind them."""
        return cls(torch.zeros(classes, width), torch.zeros(classes, width), torch.zeros(classes, dtype=torch.long))

    @property
    def known(self) -> bool:
        """Whether any class has images behind it."""
        return bool(self.counts.any())

    @property
    def shares(self) -> Tensor:
        """Each class's part of those images."""
        return self.counts / self.counts.sum()

    def standardiser(self, emphasis: Tensor) -> Standardise:
        """What gives their embeddings a mean of 0, and each entry the deviation `emphasis`."""
        mean = self.shares @ self.mean
        spread = (self.shares @ (self.std.square() + (self.mean - mean).square())).sqrt()
        # An entry that hardly varies in the source would otherwise rule the target.
        return Standardise(mean, emphasis / spread.clamp(min=_LEAST_SPREAD * float(spread.mean()) + 1e-12))

    def measured_again(self, embeddings: Tensor, labels: Tensor) -> "ClassStatistics":
        """For a backbone that has moved. A class with no example moves as the others have on average."""
        new = self.measure(embeddings, labels, len(self.counts))
        seen = new.counts > 0
        for field, moved in (new.mean, self.mean + (new.mean - self.mean)[seen].mean(0)), (new.counts, self.counts):
            field[~seen] = moved[~seen]
        return new

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Synthetic embeddings and their labels, with each class equally likely. There are none unless `known`."""
        if not self.known:
            return self.mean[:0], self.counts[:0]
        labels = torch.multinomial((self.counts > 0).float(), count, replacement=True)
        return self.mean[labels] + self.std[labels] * torch.randn(count, self.mean.shape[1]), labels
