"""Making the source familiar to a new model, and a target once the model has been adapted to it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor, nn

from dhd.drift.domains import KnownDomains, Signs, unit
from dhd.drift.tally import FEWEST_IMAGES, DomainTally, measure_domain

if TYPE_CHECKING:
    from dhd.scores.outputs import Outputs

Known = TypeVar("Known", bound=KnownDomains)

# A network is surer of its training images than of any others, so a scale made of those is worth only this many.
_WORTH_OF_TRAINING_IMAGES = 25
# A scale made of fewer is so unsure that its threshold nears 1, which no set can pass.
_FEWEST_HELD_OUT = 10
# By how much a run that is not trusted may lower its target's mean drift.
_MOST_CALMED = 0.05
# A stream's sums fade over about this many images, since its network and its domain both move.
_WINDOW = 1000
# Each class of a target keeps this many of its surest images as an anchor, even if it is sure of none.
_FEWEST_ANCHORS = 5


def source_domain(classes: int, trained: Signs, held: Signs | None) -> KnownDomains:
    """The source, from images that the network was `trained` on and, if there are enough, from `held`-out ones."""
    if held is not None and len(held.predicted) >= _FEWEST_HELD_OUT:
        return measure_domain(classes, trained, held)
    domain = measure_domain(classes, trained)
    return replace(domain, calibration_images=domain.calibration_images.clamp(max=_WORTH_OF_TRAINING_IMAGES))


def cross_fitted_source(classes: int, trained: Signs, held: Signs | None, groups: Tensor | None) -> KnownDomains:
    """The source of a frozen backbone, which has seen none of its images, so that all of them can set the scale.

    `groups` are the `trained` images' groups of near copies.
    """
    if held is None:
        return measure_domain(classes, trained, groups=groups)
    if groups is not None:
        groups = torch.cat([groups, -1 - torch.arange(len(held.predicted))])
    return measure_domain(classes, Signs(*map(torch.cat, zip(trained, held, strict=True))), groups=groups)


def target_domain(known: KnownDomains, outputs: "Outputs", pixels: Tensor, usual: Tensor | None = None) -> KnownDomains:
    """A target, by a model's `outputs` on it. The `known` domains have lost what that model's training made stale.

    Images of no known class must not become a class's place. So each class is tied to an anchor: its place in a
    known domain, or where there is none, that of the images which the network is surest of.
    """
    signs, classes = outputs.signs(pixels), outputs.logits.shape[1]
    anchors = unit(known.directions[known.by_distance].sum(0)) if known.by_distance.any() else _surest(outputs)
    return measure_domain(classes, signs, anchors=anchors, usual=usual)


def _surest(outputs: "Outputs") -> Tensor:
    """Each class's direction among the surer half of the images."""
    strength, predicted = outputs.logits.amax(1), outputs.predicted
    own = torch.full_like(outputs.logits, -torch.inf).scatter(1, predicted[:, None], strength[:, None])
    least = own.topk(min(_FEWEST_ANCHORS, len(own)), 0).values[-1].clamp(max=strength.median())
    return unit(((own >= least) & own.isfinite()).float().T @ unit(outputs.points))


class DomainUpdate(nn.Module, Generic[Known]):
    """What a run does to the `known` domains. Its target joins them if the run is trusted, or as the first.

    Otherwise the target has to stay about as strange as it was, so sums are kept of how much the run has calmed it.
    """

    images: Tensor
    drift: Tensor
    signals: Tensor

    def __init__(self, known: Known, backbone_moves: bool) -> None:
        super().__init__()
        self.known, self.lasting = known, known.by_pixels_alone() if backbone_moves else known
        self.register_buffer("images", torch.zeros(()))
        self.register_buffer("drift", torch.zeros(()))
        self.register_buffer("signals", torch.zeros_like(known.signal_weights))

    def add(self, before: Signs, after: Signs) -> None:
        """Count target images, as the original and the adapted model see them."""
        if not self.known.domains:
            return
        self.images += len(after.predicted)
        self.drift += (self.known.drift(before) - self.lasting.drift(after)).sum()
        self.signals += (self.known.standardised(before) - self.known.standardised(after)).sum(0)

    def result(self, target: KnownDomains | None) -> Known:
        """The adapted model's domains, with a trusted run's `target` among them."""
        if target is not None:
            return self.lasting.joined(target)
        if self.drift <= _MOST_CALMED * self.images:
            return self.lasting
        # Only the embeddings saw this shift. Their signal stays, less what the run has gained on it.
        return self.known.stricter(self.signals.relu() / self.images)


class RunningDomainUpdate(nn.Module, Generic[Known]):
    """The same for a stream, from sums that fade. Each batch is scored before it is added to them."""

    def __init__(self, known: Known, backbone_moves: bool) -> None:
        super().__init__()
        classes, width = known.directions.shape[1:]
        self.tally = DomainTally(classes, width, anchors=known.directions[:1].sum(0))
        self.update = DomainUpdate(known, backbone_moves)

    def add(self, before: Signs, after: Signs) -> None:
        """Count a batch, as the original and the adapted model see it."""
        for sums in self.buffers():
            sums *= (1 - 1 / _WINDOW) ** len(after.predicted)
        if self.tally.placed.sum() >= FEWEST_IMAGES:
            self.tally.calibrate(self.tally.distances(after), after.predicted)
        # The source's directions stand in for the stream's: a rare class's sum would be one image's features.
        self.tally.place(after._replace(embeddings=torch.zeros_like(after.embeddings)))
        self.update.add(before, after)

    def result(self, trusted: bool) -> Known:
        """The adapted model's domains, with the stream's recent images among them if the run is `trusted`."""
        measured = (trusted or not self.update.known.domains) and self.tally.calibrated.sum() >= FEWEST_IMAGES
        if not measured:
            return self.update.result(None)
        # With no directions to stand in, the stream is known by its pixels alone.
        domain = self.tally.domain()
        return self.update.result(domain if domain.directions.any() else domain.by_pixels_alone())
