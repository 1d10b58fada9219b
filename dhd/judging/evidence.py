"""What a referee saw of an adapted model beside the original. The rules read nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dhd.judging.verdict import Change, Measured
from dhd.model.embedder import Embedder
from dhd.model.model import Model


@dataclass(frozen=True)
class Evidence:
    """What a referee cannot know is None.

    Attributes:
        images: How many target images were seen, where the referee wants `needed`.
        anchors: For each class, the images that the original gave it and that the referee is sure of.
        kept: Those of them that the adapted model gives the same class.
        check_correct: How many of the `check_images` each model gets right.
        counts: How many images each model gives to each class.
        won: The images on which the referee sides with the adapted model alone, and `lost` with the original alone.
        shift: How far the target's classes lie from the source's, from 0 to 1.
        circular: Whether the default method learns from this referee, which then cannot see its own mistakes.
        overruled: The share of the classifier's predictions that the target's clusters contradict.
        strangeness: The mean rank of the source head's margins, which is 0.5 on the source and 1 far from it.
        far: From 0 to 1, how much the target's displacement outweighs the differences between the classes.
        assumed: From 0 to 1, how far the referee took the source's class shares for the target's.
        source_shares: Each class's share of the source.
        agreement: The referee's mean probability for each model's answers.
        confident: The original's accuracy as its confidence suggests, where on the source it was `source_accuracy`.
        scaled: Whether enough held-out source images stand behind those two.
        measured: What labels say, by which the adapted model leads by `measured_sigmas` standard deviations.
        has_source: Whether the model has ever seen source images.
    """

    classes: Sequence[str]
    images: int
    needed: int
    anchors: Tensor
    kept: Tensor
    check_images: int
    check_correct: Change[int]
    counts: Change[Tensor] | None = None
    won: int = 0
    lost: int = 0
    shift: float | None = None
    circular: bool = False
    overruled: float = 0.0
    strangeness: float = 0.5
    far: float | None = 0.0
    assumed: float = 0.0
    source_shares: Tensor | None = None
    agreement: Change[float] | None = None
    confident: float | None = None
    scaled: bool = True
    source_accuracy: float = 1.0
    measured: Measured | None = None
    measured_sigmas: float = 0.0
    has_source: bool = True

    @property
    def estimate(self) -> float | None:
        """`confident`, where it can be believed."""
        return self.confident if self.scaled else None

    @property
    def gain(self) -> float:
        """How much more of the target the adapted model gets right, if the referee is right."""
        return (self.won - self.lost) / self.images

    @property
    def sigmas(self) -> float:
        """Its lead in standard deviations of a tally between two equally good models."""
        return (self.won - self.lost) / math.sqrt(max(1, self.won + self.lost))


def check_correct(model: Model) -> int:
    """How many of its check images `model` gets right with its present weights."""
    check = model.source.memory[model.source.memory.check]
    if not len(check):
        return 0
    return int((model.observe(Embedder(model.encoder).batches(check)).predicted == check.labels).sum())
