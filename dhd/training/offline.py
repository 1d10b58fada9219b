"""A run on a target that can be read again and again."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor

from dhd.data import Data, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.batches.augment import EmbeddingViews, Views
from dhd.data.batches.samples import content_order
from dhd.data.images.skipping import check_readable
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.judging.rules import BEFORE_THE_WORK, judge
from dhd.judging.vote_referee import PROBE_IMAGES
from dhd.labelling.given import GivenLabels, open_given
from dhd.labelling.overlap import marks, unlearnt, untaught
from dhd.methods.base import Setup
from dhd.methods.settings import Schedule
from dhd.model.attached import suit_adapters
from dhd.model.embedder import Prepared
from dhd.model.growing import check_growable
from dhd.model.imagining import imagined_source
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.scores.outputs import Outputs
from dhd.training.checkpoint import open_checkpoint
from dhd.training.identity import data_identity, labelled_identity
from dhd.training.loop import Curves, fit
from dhd.training.runtime import Runtime
from dhd.training.selection import Selection
from dhd.training.session import Request, Session

_MOST_PASSES, _FEWEST_STEPS = 30, 200
_GLIMPSED_IMAGES = 128


class OfflineSession(Session):
    """`images` are the target's, in the order of their content. The referee sees the first of them, the `probe`.

    `given` are any labels that it may learn from.
    """

    target: Prepared
    probe: Prepared
    losses: Curves

    def __init__(self, original: Model, target: Data, request: Request, runtime: Runtime) -> None:
        super().__init__(original, request, runtime)
        self.selects = (self.recipe.selects or bool(request.learn_from)) if request.select is None else request.select
        images = open_images(target, original.conversion)
        self.given = self._open_given(images)
        if self.given:
            self.sources = [untaught(source, self.given.images) for source in self.sources]
        self.settings = settings = self._settings(len(images))
        # Images that no batch would reach are left out, so that a huge target costs no more.
        self.images = images.subset(content_order(images)[: max(PROBE_IMAGES, settings.steps * settings.target_batch)])
        # A frozen backbone reads them all first in any case.
        labelled = [one.images for one in (*self.sources, self.given) if one]
        for unread in (self.images, *labelled) if self.tuning.moves_backbone else ():
            check_readable(unread)

    def open_scored(self, data: Data) -> LabelledImages:
        """Labelled images that only score the run, without any whose label teaches."""
        labelled, original, given = open_labelled(data, self.original.conversion), self.original, self.given
        labelled.indices(given.classes if given else original.classes)
        check_readable(labelled.images)
        if any(set(marks(source.images)) & set(marks(labelled.images)) for source in self.sources):
            warnings.warn(
                f"{labelled.images.origin}: has images of the source, which flatters its score.", stacklevel=1
            )
        return unlearnt(labelled, [*original.learnt_from, *(marks(given.images) if given else ())])

    def keep_progress(self, checkpoint: StrPath | None, resume: bool) -> None:
        """In that file, and with `resume` go on from it."""
        if checkpoint is not None or resume:
            data = {"target": data_identity(self.images), "source": labelled_identity(next(iter(self.sources), None))}
            identity = {**self.identity(), **data, "fine-tuning": self.tuning.value, "select": self.selects}
            if self.given:
                identity["labels"] = data_identity(self.given.images, self.given.labels, self.given.classes)
            self.runtime = self.runtime.keeping(open_checkpoint(checkpoint, identity, resume))

    def start(self) -> None:
        """Also embed the target, if the backbone is frozen."""
        super().start()
        self.target = self.embedder.prepare(self.images)
        self.probe = self.target.first(PROBE_IMAGES)
        if not self.model.source.statistics.known:
            suit_adapters(self.model.network.modules(), self._glimpse())

    def views(self, tuning: Tuning) -> Views:
        """Without a source, views stay near the target. Wilder ones would overwrite the answers far from it."""
        if self.model.source.statistics.known or tuning.moves_backbone:
            return super().views(tuning)
        return EmbeddingViews(self.runtime.device, self._glimpse().mean(0).to(self.runtime.device))

    def setup(self, frozen: bool, images: int) -> Setup:
        """Where no source is known, one is imagined from the classifier and the target."""
        setup = super().setup(frozen, images)
        if setup.statistics.known:
            return setup
        return replace(setup, statistics=imagined_source(self.model.network, self._glimpse()))

    def train(self) -> Selection:
        """Run the method, and leave the best of its checkpoints in `model`. A hopeless run is not started."""
        selection = Selection(self.model, self.tuning, lambda step: self._observe(self.probe, step), self.selects)
        if self.selects and judge(selection.original.evidence, BEFORE_THE_WORK):
            self.losses = {}
            self.runtime.journal.finish(dict)  # The caller expects a checkpoint, as after any finished run.
            return selection
        (feed,), learner = self.feeds(self.target), self.learner(len(self.target))

        def observe() -> Outputs:
            return self._observe(self.target.as_trained_on(), learner.steps_done)

        self.losses = fit(learner, feed, self.runtime, "Adapting", observe=observe, judge=selection)
        selection.restore_best()
        return selection

    def record(self, images: int, outcome: str, step: int) -> dict[str, Any]:
        """With the number of any labels, and the classes that they added."""
        learnt = self.given and {"labels": len(self.given.labels), "new_classes": self.given.new_classes}
        return super().record(images, outcome, step) | (learnt or {})

    def _glimpse(self) -> Tensor:
        return self.target.first(_GLIMPSED_IMAGES).embeddings()

    def _open_given(self, target: ImageSet) -> GivenLabels | None:
        request = self.request
        if request.new_classes and not request.learn_from:
            raise DhdError("New classes come from labels. Give those with --learn-from.")
        given = open_given(request.learn_from, target, self.original, request.new_classes)
        if given.new_classes:
            check_growable(self.original)
        return given if request.learn_from else None

    def _observe(self, embeddings: Iterable[Tensor], step: int) -> Outputs:
        # The small net's class means stay: they are read through its neck, which learns from draws around them.
        if step and self.tuning is Tuning.FINE_TUNED:
            self.model.source.follow(self.embedder)
        return self.model.observe(embeddings)

    def _settings(self, images: int) -> Schedule:
        settings = self.recipe.Settings.defaults(self.tuning).updated(self.request.changes)
        if "steps" in self.request.changes or not self.tuning.moves_backbone:
            return settings
        # A backbone that goes over a small target again and again learns its own mistakes.
        enough = max(_FEWEST_STEPS, math.ceil(_MOST_PASSES * images / settings.target_batch))
        return replace(settings, steps=min(settings.steps, enough))
