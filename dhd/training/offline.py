"""A run on a target that can be read again and again."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from dhd.cluster import Cluster
from dhd.data import Data, LabelledImages, open_labelled
from dhd.data.batches.augment import EmbeddingViews, Views
from dhd.data.images.image_set import Joined
from dhd.data.images.skipping import check_readable
from dhd.data.sets.spread import open_on
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.judging.evidence import check_correct
from dhd.judging.referee import Referee
from dhd.judging.rules import BEFORE_THE_WORK, judge
from dhd.labelling.given import open_given
from dhd.labelling.hearing import Hearing, probe_of, probe_size
from dhd.labelling.overlap import marks, unlearnt, untaught
from dhd.labelling.searching import Searcher
from dhd.labelling.whole import Finds, Whole
from dhd.methods.base import Setup
from dhd.methods.double_head import DoubleHead
from dhd.methods.settings import Schedule
from dhd.model.attached import suit_adapters
from dhd.model.embedder import Embedder, Prepared
from dhd.model.growing import add_classes, check_growable
from dhd.model.imagining import imagined_source
from dhd.model.model import Model
from dhd.model.tuning import Tuning, forward_cost
from dhd.model.witnesses import NONE, open_adviser
from dhd.scores.outputs import Outputs
from dhd.training.checkpoint import open_checkpoint
from dhd.training.identity import data_identity, labelled_identity
from dhd.training.loop import Curves, fit
from dhd.training.runtime import Runtime
from dhd.training.selection import Selection
from dhd.training.session import Request, Session

_MOST_PASSES, _PASSES_IF_FROZEN, _FEWEST_STEPS = 30, 20, 200
# An advised backbone learns if an image costs no more than with a ResNet-18 at 224 pixels. It then gets a few passes
# of two views each, or as many as two cores make in about three minutes.
_AFFORDABLE, _PARTIAL_PASSES, _PARTIAL_BUDGET, _FEWEST_PARTIAL_STEPS = 4e9, 3, 16e12, 100
GLIMPSED_IMAGES = 128


class OfflineSession(Session):
    """`images` are the target's, in the order of their content. The witnesses see the first of them, the `probe`.

    `given` are any labels that it may learn from, whose images end the probe. `first` are the original's outputs.
    `glimpse` has the first few images' embeddings, by the backbone as it was when the present lesson began.
    """

    target: Prepared
    probe: Prepared
    first: Outputs
    glimpse: Tensor
    hearing: Hearing
    losses: Curves

    def __init__(
        self, original: Model, target: Data, request: Request, runtime: Runtime, cluster: Cluster | None = None
    ) -> None:
        super().__init__(original, request, runtime)
        self.selects = (self.recipe.selects or bool(request.learn_from)) if request.select is None else request.select
        self._cluster, images = cluster, open_on(cluster, target, original.conversion)
        if request.new_classes and not request.learn_from:
            raise DhdError("New classes come from labels. Give those with --learn-from.")
        self.given = given = open_given(request.learn_from, images, original.classes, request.new_classes)
        if given.new_classes:
            check_growable(self.original)
        if request.learn_from:
            self.sources = [untaught(source, given.images) for source in self.sources]
        self.recipe.Settings.defaults(self.tuning).updated(request.changes)  # Refused before any download.
        own, wanted = original.encoder, request.witness or request.backbone
        needed = bool(wanted) and wanted == request.backbone
        self.adviser = open_adviser(wanted, own, original.classes, original.conversion, runtime.device, needed=needed)
        free = request.fine_tune is None and self.recipe is DoubleHead and not request.backbone
        if free and self.adviser and self.tuning is Tuning.FROZEN and forward_cost(original.encoder) <= _AFFORDABLE:
            self.tuning = Tuning.PARTIAL

        self._whole = Whole(images, len(given.classes), cluster)
        images, self.given = self._whole.ordered, self._whole.weighed(given)
        probe = probe_of(images, given)
        self.settings = settings = self._settings(len(images), len(probe))
        self._votes = getattr(settings, "vote", 0)
        # Whether the opinion leads the run, or only steadies what the model learns by itself.
        self.taught = self._votes > getattr(settings, "information", 0) or bool(request.backbone)
        # Images that no batch would reach are left out, so that a huge target costs no more.
        heard = probe_size(len(given.classes))
        self._reached = images.subset(range(len(images))[: max(heard, settings.steps * settings.target_batch)])
        rest = range(heard, len(self._reached))
        self.images, self._probed = Joined([probe, images.subset(() if self.taught else rest)]), len(probe)
        self.images.origin = images.origin
        # A frozen backbone reads them all first in any case.
        for unread in (self.images, *(one.images for one in self.sources)) if self.tuning.moves_backbone else ():
            check_readable(unread)

    def open_scored(self, data: Data) -> LabelledImages:
        """Labelled images that only score the run, without any whose label teaches."""
        labelled = open_labelled(data, self.original.conversion)
        labelled.indices(self.given.classes)
        check_readable(labelled.images)
        if any(set(marks(source.images)) & set(marks(labelled.images)) for source in self.sources):
            warnings.warn(
                f"{labelled.images.origin}: has images of the source, which flatters its score.", stacklevel=1
            )
        return unlearnt(labelled, [*self.original.learnt_from, *marks(self.given.images)])

    def keep_progress(self, checkpoint: StrPath | None, resume: bool) -> None:
        """In that file, and with `resume` go on from it."""
        if checkpoint is not None or resume:
            given, source = self.given, next(iter(self.sources), None)
            identity = {
                **self.identity(),
                **{"target": data_identity(self._reached), "source": labelled_identity(source)},
                **{"fine-tuning": self.tuning.value, "select": self.selects, "new backbone": self.request.backbone},
                "labels": data_identity(given.images, given.labels, given.classes) if len(given.labels) else None,
                "witness": self.adviser.name if self.adviser else NONE,
            }
            self.runtime = self.runtime.keeping(open_checkpoint(checkpoint, identity, resume))

    def start(self) -> None:
        """Also hear the witnesses, and embed the target if the backbone is frozen."""
        super().start()
        model, precision, self.losses = self.model, self.runtime.precision, {}
        moves, probe = self.tuning.moves_backbone, self.images.subset(range(self._probed))
        Embedder(model.encoder, precision=precision).fetch(probe if moves else self.images, self._cluster)
        if self.adviser:
            Embedder(self.adviser.encoder, precision=precision).fetch(probe, self._cluster)
        self.target = self.embedder.prepare(self.images)
        self.probe = self.target.first(self._probed)
        embedded = Embedder(model.encoder, precision=precision).prepare(self.probe.images) if moves else self.probe
        self.glimpse = embedded.first(GLIMPSED_IMAGES).embeddings()
        if not model.source.statistics.known:
            suit_adapters(model.network.modules(), self.glimpse)
        self.first = model.observe(embedded)
        self.hearing = Hearing.of(model, self.first, embedded.images, self.adviser, self.shares, self.given, precision)

    def finds(self, hearing: Hearing, trained: bool = False) -> Finds | None:
        """What all of a large target has of the labels' rare classes. The `hearing` has heard `model` as it is now."""
        searcher = Searcher(
            self.model, self.runtime.precision, self._cluster, self.tuning if trained else Tuning.FROZEN
        )
        return self._whole.like_the_labels(searcher, hearing, self.adviser)

    def views(self, tuning: Tuning) -> Views:
        """Without a source, views stay near the target. Wilder ones would overwrite the answers far from it."""
        if self.model.source.statistics.known or tuning.moves_backbone:
            return super().views(tuning)
        return EmbeddingViews(self.runtime.device, self.glimpse.mean(0).to(self.runtime.device))

    def setup(self, frozen: bool, images: int) -> Setup:
        """Where no source is known, one is imagined from the classifier and the target."""
        setup = super().setup(frozen, images)
        if setup.statistics.known:
            return setup
        imagined = imagined_source(self.model.network, self.glimpse)
        imagined.counts[len(self.parent.classes) :] = 0  # The classifier cannot tell where a new class lies.
        return replace(setup, statistics=imagined)

    def referee(self, hearing: Hearing) -> Referee:
        """For the original as it is now, before any step."""
        checks, moves = int(self.model.source.memory.check.sum()), self.tuning.moves_backbone and not self.taught
        taught = self.taught or bool(self._votes)
        return Referee(hearing, self.first, checks, check_correct(self.model), taught=taught, moves=moves)

    def train(self) -> Selection:
        """Run the method without labels, and leave its best checkpoint in `model`. A hopeless run is not started."""
        hearing = self.hearing.without_labels()
        selection = Selection(
            self.model, self.tuning, self.referee(hearing), partial(self.look, self.probe), self.selects
        )
        if self.selects and judge(selection.original.evidence, BEFORE_THE_WORK):
            self.runtime.journal.finish(dict)  # The caller expects a checkpoint, as after any finished run.
            return selection

        def opinion(outputs: Outputs | None) -> Tensor:
            heard = hearing.after(outputs.first(self._probed)) if outputs and learner.steps_done else hearing
            return heard.opinion.probabilities

        def observe() -> Outputs:
            return self.look(self.target.as_trained_on()) if learner.steps_done or not self.taught else self.first

        (feed,), learner = self.feeds(self.target), self.learner(opinion, len(self.target))
        self.losses = fit(learner, feed, self.runtime, "Adapting", observe=observe, judge=selection)
        selection.finish()
        return selection

    def add_new_classes(self) -> None:
        """To `model`, and to a copy of the original, which never predicts them."""
        if self.given.new_classes:
            self.original = self.original.copy_to(self.runtime.device)
            for one in self.original, self.model:
                add_classes(one, self.given.classes)

    def look(self, embeddings: Iterable[Tensor]) -> Outputs:
        """The outputs of the present weights."""
        # The small net's class means stay: they are read through its neck, which learns from draws around them.
        if self.tuning.moves_backbone and self.model.encoder.pretrained:
            self.model.source.follow(self.embedder)
        return self.model.observe(embeddings)

    def record(self, images: int, outcome: str, step: int) -> dict[str, Any]:
        """With any witness, the number of any labels, and the classes that they added."""
        learnt = {"labels": len(self.given.labels), "new_classes": self.given.new_classes}
        witness = self.adviser.encoder.architecture.name if self.adviser else None
        return super().record(images, outcome, step) | {"witness": witness} | (learnt if learnt["labels"] else {})

    def _settings(self, images: int, probed: int) -> Schedule:
        settings = self.recipe.Settings.defaults(self.tuning).updated(self.request.changes)
        if "steps" in self.request.changes or not (self.tuning.moves_backbone or self.recipe is DoubleHead):
            return settings
        if self.tuning is Tuning.PARTIAL:
            # Two views, forward through all of the backbone and backward through half.
            passes = min(_PARTIAL_PASSES, max(1, _PARTIAL_BUDGET / (4 * probed * forward_cost(self.original.encoder))))
            return replace(settings, steps=max(_FEWEST_PARTIAL_STEPS, round(passes * probed / settings.target_batch)))
        # A backbone that goes over a small target again and again learns its own mistakes, and heads learn no more.
        passes = _MOST_PASSES if self.tuning.moves_backbone else _PASSES_IF_FROZEN
        enough = max(_FEWEST_STEPS, math.ceil(passes * images / settings.target_batch))
        return replace(settings, steps=min(settings.steps, enough))
