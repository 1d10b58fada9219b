"""One run: its model, method, data, runtime and seed. An offline run and a stream are both made of this."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import torch

from dhd.data import Data, LabelledImages, open_labelled
from dhd.data.batches.augment import Views
from dhd.data.batches.batch import Feed
from dhd.data.batches.samples import in_content_order
from dhd.devices import seeded
from dhd.errors import DhdError
from dhd.labelling.shares import Shares, parse_shares
from dhd.methods import method_named
from dhd.methods.base import Adaptation, Setup, Teacher
from dhd.methods.registry import check_needs
from dhd.model.embedder import Embedder, Prepared
from dhd.model.ensemble import merge_learners
from dhd.model.model import Model, check_model
from dhd.model.provenance import stamp
from dhd.model.tuning import Tuning
from dhd.training.identity import model_identity
from dhd.training.runtime import Runtime


@dataclass(frozen=True)
class Request:
    """What the user asked for. `changes` are to the method's settings, and `sources` replace the memory."""

    method: str
    changes: Mapping[str, object]
    sources: Sequence[Data] = ()
    seed: int = 0
    fine_tune: bool | None = False
    select: bool | None = None
    learn_from: Sequence[Data] = ()
    new_classes: bool = False
    shares: Shares | None = None
    witness: str | None = None
    backbone: str | None = None


class Session:
    """Making one does every check that can refuse the run, and none of its work.

    `original` is the model that went in, which is never changed. `model` is the copy that learns, from `start` on.
    `parent` is the model just as it was given, with any calibration and without new classes.
    """

    verb: ClassVar[str] = "adapt"
    settings: Any
    model: Model
    embedder: Embedder

    def __init__(self, original: Model, request: Request, runtime: Runtime) -> None:
        check_model(original, self.verb)
        self.original, self.request, self.runtime = copy.copy(original), request, runtime
        self.original.calibration = None
        self.parent = original
        self.recipe = method_named(request.method, self.verb)
        fine_tune = bool(request.fine_tune) or getattr(self.recipe, "runs_backbone", False)
        self.tuning = Tuning.of(original.encoder.pretrained, fine_tune)
        check_needs(request.method, original.source, bool(request.sources))
        self.shares = parse_shares(request.shares, original.classes, original.source.profile.shares)
        self.sources = [in_content_order(open_known(data, original)) for data in request.sources]

    def seeded(self) -> AbstractContextManager[None]:
        """The context of all the run's work."""
        return seeded(self.request.seed, self.runtime.device)

    def start(self) -> None:
        """Copy the model, as one network, with no embedding in it that this run would make stale."""
        self.model = self.original.copy_to(self.runtime.device)
        self.model.predicts_exactly = False
        merge_learners(self.model)
        self.embedder = Embedder(self.model.encoder, self.tuning, precision=self.runtime.precision)
        self.model.source.ready_for(self.embedder, self.tuning.moves_backbone)

    def feeds(self, target: Prepared | None = None) -> list[Feed]:
        """What batches are drawn from: one feed for each source, or else one for the memory."""
        model, memory = self.model, self.model.source.memory.replayed
        replayed: list[tuple[Any, torch.Tensor]] = [
            (self.embedder.prepare(source.images).samples, torch.from_numpy(source.indices(model.classes)))
            for source in map(self._without_check_images, self.sources)
        ]
        stored = memory.images if self.tuning.moves_backbone else memory.embeddings
        remembered = model.source.statistics.mean[:0] if stored is None else stored, memory.labels
        origin, samples = ("the stream", None) if target is None else (target.images.origin, target.samples)
        views, used = self.views(self.tuning), self.recipe.source != "unused"
        return [
            Feed(origin, views, rows, labels if used else labels[:0], samples)
            for rows, labels in replayed or [remembered]
        ]

    def views(self, tuning: Tuning) -> Views:
        """How the batches of what `tuning` trains are augmented."""
        return tuning.views(self.model.network, self.model.augment, self.runtime.device)

    def setup(self, frozen: bool, images: int) -> Setup:
        """What a method starts from, for a target of that many `images`."""
        return Setup.of(self.model, frozen, images)

    def learner(self, opinion: Teacher, images: int = 0) -> Adaptation:
        """The method, at work on `model`, for a target of that many `images`."""
        model = self.model
        setup = self.setup(not self.tuning.moves_backbone, images)
        self.tuning.freeze(model.network)
        learner = self.recipe(replace(setup, opinion=opinion), self.settings)
        model.target_head, model.gamma = learner.target_head, learner.gamma
        return learner

    def record(self, images: int, outcome: str, step: int) -> dict[str, Any]:
        """The run's entry in its result's history."""
        result = {"images": images, "outcome": outcome, "step": step}
        return {**self._asked, "settings": asdict(self.settings), **result, **stamp(self._parent_id)}

    def warn_of_lost_rule(self) -> None:
        """For a result with other weights or classes."""
        if self.parent.calibration:
            warnings.warn(
                "The result loses the model's calibration and its review rule. Calibrate it again.", stacklevel=1
            )

    def identity(self) -> dict[str, object]:
        """What decides the result of any run, by which a checkpoint knows its own."""
        inputs = {"model": model_identity(self.original), "precision": self.runtime.step_precision}
        return {**self._asked, **inputs, **asdict(self.settings)}

    @cached_property
    def _parent_id(self) -> str:
        return self.parent.id

    @property
    def _asked(self) -> dict[str, object]:
        request = self.request
        asked = {"verb": self.verb, "method": request.method, "seed": request.seed, "backbone": self.tuning.value}
        shares = None if self.shares is None else [round(share, 6) for share in self.shares.tolist()]
        return {**asked, "shares": shares}

    def _without_check_images(self, source: LabelledImages) -> LabelledImages:
        """The source that the model came from holds its check images too, and nothing may train on those."""
        memory, images = self.model.source.memory, source.images
        checks = memory[memory.check].holds(images, self.model.preprocessing)
        if not (kept := [index for index, is_check in enumerate(checks) if not is_check]):
            raise DhdError(f"{images.origin}: has only the model's check images, which are never replayed.")
        return source.subset(kept)


def open_known(data: Data, model: Model) -> LabelledImages:
    """Labelled images for `model`. A class that it does not know is refused now, before any work."""
    labelled = open_labelled(data, model.conversion)
    labelled.indices(model.classes)
    return labelled
