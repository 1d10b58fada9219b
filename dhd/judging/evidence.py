"""What a referee saw of an adapted model beside the original. The rules read nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from dhd.judging.verdict import Change, Measured
from dhd.model.embedder import Embedder
from dhd.model.model import Model


class Tally(NamedTuple):
    """On how many images a referee sides with the adapted model alone, and with the original alone."""

    won: int = 0
    lost: int = 0

    @classmethod
    def of(cls, answers: Change[Tensor], right: Tensor) -> "Tally":
        """For a referee that takes those classes for the `right` ones."""
        before, after = answers.before == right, answers.after == right
        return cls(int((after & ~before).sum()), int((before & ~after).sum()))

    @property
    def lead(self) -> int:
        """The adapted model's."""
        return self.won - self.lost

    @property
    def sigmas(self) -> float:
        """That lead, in standard deviations of a tally between two equally good models."""
        return self.lead / math.sqrt(max(1, self.won + self.lost))


@dataclass(frozen=True)
class Evidence:
    """What a referee cannot know is empty.

    Attributes:
        images: How many target images were seen.
        check_correct: How many of the `check_images` each model gets right.
        doubt: Why the opinion may be worse than the original, if it may.
        tally: By the opinion, which may have been the teacher, or by the labels.
        independent: By each of the referees that share neither all of the teacher's view nor its guess of the shares.
        measured: What labels say, by which the adapted model leads by `measured_sigmas` standard deviations.
        anchors: On a stream, for each class, the images that the original and the opinion were sure of.
        kept: Those of them that the adapted model gave the same class.
    """

    classes: Sequence[str]
    images: int
    check_images: int = 0
    check_correct: Change[int] = Change(0, 0)  # noqa: RUF009  It is frozen.
    doubt: str | None = None
    tally: Tally = Tally()  # noqa: RUF009
    independent: Sequence[Tally] = ()
    measured: Measured | None = None
    measured_sigmas: float = 0.0
    anchors: Sequence[float] = ()
    kept: Sequence[float] = ()


def check_correct(model: Model) -> int:
    """How many of its check images `model` gets right with its present weights."""
    check = model.source.memory[model.source.memory.check]
    if not len(check):
        return 0
    return int((model.observe(Embedder(model.encoder).batches(check)).predicted == check.labels).sum())
