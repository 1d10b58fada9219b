"""CroDoBo (Yang, Gao, Chen, Xu, Shrivastava and Ramaiah, "Burn After Reading", ECCV 2022).

Each of K learners descends the cross-entropy on a source batch of its own, and on the target

    mean over its peers of 1[max p_peer ≥ τ] · CE(ŷ_peer, p(strong view)) + H(p) − λ · H(p̄)

docs/streams.md says what the default adds so that it is safe on a stream that is not shuffled.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup, Update
from dhd.methods.information import entropy_and_diversity
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.methods.source import LABEL_SMOOTHING
from dhd.methods.streaming.base import StreamMethod, StreamSettings
from dhd.methods.streaming.recent_classes import RecentClasses
from dhd.methods.streaming.weight_average import WeightAverage
from dhd.model.imagining import imagined_source
from dhd.model.network import Network
from dhd_kernels import consistency_loss

_PAPERS = {"lr": 8e-4, "weight_decay": 5e-4, "source_batch": 64, "repeats": 1, "warm_up": 0, "threshold": 0.95}
_PAPERS |= {"teaching": 1.0, "entropy": 1.0, "diversity": 0.4, "vote": 0.0, "imagined": 0, "momentum": True}
_PAPERS |= {"average": False, "guard": False}
_AVERAGED_IMAGES_A_CLASS = 2000


@dataclass(frozen=True)
class CrodoboSettings(StreamSettings):
    """`threshold` is τ, `diversity` is λ, and a weight of 0 turns its term off. `paper` gives the published form,
    and its values to the settings that you leave alone. docs/streams.md explains each."""

    lr: float = setting(8e-4, frozen=5e-4, fine_tuned=5e-4)
    source_batch: int = setting(16, frozen=32, within=(1, 65536))
    repeats: int = setting(1, frozen=4, within=(1, 1000))
    learners: int = setting(2, within=(1, 64))
    teaching: float = setting(1.0, frozen=0.2)
    threshold: float = setting(0.7, frozen=0.8, fine_tuned=0.8, within=(0, 1))
    entropy: float = setting(0.4, frozen=0.1, fine_tuned=0.1)
    diversity: float = setting(0.4, frozen=0.1, fine_tuned=0.1)
    vote: float = setting(0.0, frozen=1.0, fine_tuned=1.0)
    imagined: int = setting(10, frozen=32)
    average: bool = setting(True)
    guard: bool = setting(True)
    paper: bool = setting(False)

    def updated(self, changes: Mapping[str, object]) -> Self:
        changed = Schedule.updated(self, changes)
        return Schedule.updated(replace(self, **_PAPERS), changes) if changed.paper else changed  # type: ignore[arg-type]


@register("crodobo")
class Crodobo(StreamMethod):
    """The default on a stream: learners with source batches of their own teach each other (Yang et al., ECCV 2022)."""

    Settings = CrodoboSettings
    source: ClassVar[Literal["needed", "optional", "unused"]] = "optional"

    def __init__(self, setup: Setup, settings: CrodoboSettings) -> None:
        super().__init__(setup, settings)
        # With the classifier fixed, features stay where the source head understands them.
        self.network.classifier.requires_grad_(settings.paper)
        self.peers.extend(copy.deepcopy(self.network) for _ in range(settings.learners - 1))
        self.original = copy.deepcopy(self.network).requires_grad_(False)
        self.statistics = self.replayed = setup.statistics
        self.synthetic = 0 if self.source == "unused" else settings.imagined
        self.recent = RecentClasses(setup.classes)
        self._opinion = setup.opinion
        longest = _AVERAGED_IMAGES_A_CLASS * setup.classes
        self.average = WeightAverage(self.learners, longest) if settings.average else None
        self.replays, self.balance = False, 1.0
        self.votes: Tensor | None = None

    @property
    def learners(self) -> list[Network]:
        """The model's own network first."""
        return [self.network, *self.peers]

    def train(self, mode: bool = True) -> "Crodobo":
        """Only the paper's form has batch statistics, which a batch of one class would mislead."""
        if (mode := mode and self.settings.paper) != self.training:
            super().train(mode)
            self.original.eval()
        return self

    def meet(self, batch: Batch) -> None:
        self.replays = batch.num_source + self.synthetic * self.statistics.known > 0
        if self.settings.paper and not self.settings.vote:
            return
        # Both start from the first model, so that learners that go wrong cannot vouch for themselves.
        embeddings = self.original.encoder(batch.views.plain(batch.target))
        logits = self.original.classifier(self.original.neck(embeddings))
        if self.synthetic and not self.statistics.known:
            self.replays, self.replayed = True, imagined_source(self.original, embeddings)
        self.balance = self.recent.balance(logits.argmax(1))
        if self.settings.vote:
            self.votes = self._opinion(None).to(logits.device)

    def leave(self, batch: Batch) -> None:
        self.votes, self.replayed = None, self.statistics
        if self.average:
            self.average.add(self.learners, len(batch.target))

    def settle(self, learners: Sequence[nn.Module]) -> None:
        if self.average:
            for learner, mean in zip(learners, self.average.learners, strict=True):
                learner.load_state_dict(mean.state_dict(), strict=False)

    def updates(self) -> Sequence[Update]:
        if not self.replays:
            return [self.on_target]
        return [self.on_source, self.on_target] if self.settings.paper else [self.losses]

    def losses(self, batch: Batch) -> Losses:
        return {**self.on_source(batch), **self.on_target(batch)}

    def on_source(self, batch: Batch) -> Losses:
        """Each learner on its own lot, and on embeddings drawn from the class statistics."""
        paper, count, losses = self.settings.paper, len(self.learners), []
        inputs = (batch.views.weak if paper else batch.views.strong)(batch.source)
        lots = zip(self.learners, inputs.tensor_split(count), batch.labels.tensor_split(count), strict=True)
        for learner, images, labels in lots:
            lot = [(learner.encoder(images), labels)] if len(labels) else []
            if self.synthetic:
                synthetic, classes = self.replayed.sample(self.synthetic)
                lot.append((synthetic.to(labels.device), classes.to(labels.device)))
            embeddings, classes = map(torch.cat, zip(*lot, strict=True))
            logits = learner.classifier(learner.neck(embeddings))
            losses.append(cross_entropy(logits, classes, label_smoothing=0 if paper else LABEL_SMOOTHING))
        return {"task": _total(losses)}

    def on_target(self, batch: Batch) -> Losses:
        """All terms of all learners. No learner's gradient reaches another."""
        weights = self.settings
        weak_view, strong_view = batch.views.weak(batch.target), batch.views.strong(batch.target)
        weak = [learner(weak_view) for learner in self.learners]
        strong = [learner(strong_view) for learner in self.learners]
        entropy, diversity = map(_total, zip(*map(entropy_and_diversity, weak), strict=True))
        taught = _total(self.taught(index, weak, strong[index], batch) for index in range(len(weak)))
        losses = {
            "teaching": weights.teaching * taught,
            "entropy": weights.entropy * entropy,
            "diversity": -weights.diversity * (1 if weights.paper else self.balance) * diversity,
        }
        if self.votes is not None:
            losses["vote"] = weights.vote * _total(cross_entropy(logits, self.votes) for logits in (*weak, *strong))
        return losses

    def taught(self, index: int, weak: list[Tensor], strong: Tensor, batch: Batch) -> Tensor:
        """What learner `index` learns from its peers' `weak` logits. One that is alone teaches itself."""
        teachers = self.others(index, weak)
        return _total(consistency_loss(logits, strong, self.settings.threshold) for logits in teachers) / len(teachers)

    @staticmethod
    def others(index: int, logits: list[Tensor]) -> list[Tensor]:
        """The logits of learner `index`'s teachers."""
        return logits[:index] + logits[index + 1 :] or logits


@dataclass(frozen=True)
class ContinualSettings(CrodoboSettings):
    """The opinion and the guard are off, since they rest on the source."""

    guard: bool = setting(False)
    vote: float = setting(0.0)


@register("crodobo-continual")
class ContinualCrodobo(Crodobo):
    """CroDoBo's target terms alone, with nothing of the source (Yang et al., ECCV 2022, supplement)."""

    Settings = ContinualSettings
    source = "unused"


def _total(terms: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(terms)).sum()
