"""Adapt a model on images that are predicted, learnt from once, and gone."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dhd.data import Data, LabelledImages, open_images, open_labelled
from dhd.data.images.labels import label_names
from dhd.data.sets.claims import check_paths
from dhd.data.sets.several import several
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.labelling.shares import Shares
from dhd.model.model import Model
from dhd.model.predictions import Answers, Predictions
from dhd.report.words.findings import stream_outcome
from dhd.scores.metrics import Evaluation, evaluate_probabilities
from dhd.scores.online import OnlineScores
from dhd.training.arrivals import batches_of
from dhd.training.checkpoint import Checkpoint
from dhd.training.online import OnlineSession
from dhd.training.runtime import Runtime
from dhd.training.session import Request


class Stream:
    """A model that learns from each batch once, predicts it, and keeps nothing of it.

    Args:
        model: From `train`, `attach`, `load`, `adapt` or another stream. It is not changed.
        method: One that `dhd methods` lists for streams, or that you have registered.
        settings: Changes to the method's settings, such as `{"learners": 3}`.
        source: Labelled images to replay in place of the memory, or a list of several such sets.
        seed: The same seed, batches and number of threads give the same weights on a CPU.
        shares: The rough class shares of the images to come, as in `adapt`.
        fine_tune: Train a pretrained backbone too.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16" for mixed precision.
        snapshot_every: Replace `out` with a `snapshot` each time that this many more images have been seen. If it
            cannot be written then, the stream warns and goes on.
        out: The `.dhd` file of those snapshots.
        ensemble: Whether they hold every learner, and not their mean.

    Attributes:
        predicts: "after" if a batch is predicted after it is learnt from, or else "before".
        keeps_images: Whether the method has a buffer of target images, as only `conda` has.
    """

    def __init__(
        self,
        model: Model,
        *,
        method: str = "crodobo",
        settings: Mapping[str, object] | None = None,
        source: Data | Sequence[Data] | None = None,
        seed: int = 0,
        shares: Shares | None = None,
        fine_tune: bool = False,
        device: str = "auto",
        precision: str = "auto",
        snapshot_every: int | None = None,
        out: StrPath | None = None,
        ensemble: bool = False,
    ) -> None:
        if snapshot_every is not None:
            check_range("snapshot_every", snapshot_every, 1)
            if out is None:
                raise DhdError("snapshot_every needs `out`, the file to write.")
        check_paths(model=model, data=[source], new_model=out)
        self._snapshot_every, self._out, self._ensemble = snapshot_every, out, ensemble
        request = Request(method, settings or {}, several(source), seed, fine_tune, shares=shares)
        self._session = session = OnlineSession(model, request, Runtime.choose(device, precision))
        self.predicts = "before" if session.predicts_first else "after"
        self.keeps_images: bool = getattr(session.recipe, "keeps_images", False)

    def __repr__(self) -> str:
        return f"<dhd.Stream: {self._session.request.method}, {self.images} images seen>"

    @property
    def images(self) -> int:
        """The number of images seen."""
        return self._session.tally.images

    @property
    def scores(self) -> OnlineScores | None:
        """Online accuracy, per class and over time, on the images that came with labels. None without any."""
        return self._session.tally.scores()

    def step(self, batch: Data, labels: Iterable[Any] | None = None) -> Predictions:
        """Learn from a batch of any size, and return its predictions. `labels` only feed `scores`."""
        before, predictions = self.images, self._learn(batch, labels)
        if self._snapshot_is_due(before):
            self._timely_snapshot()
        return predictions

    def _learn(self, batch: Data, labels: Iterable[Any] | None) -> Predictions:
        if isinstance(batch, Iterator):
            raise DhdError("step takes one batch, and an iterator may never end. Pass it to `run`, or make it a list.")
        session = self._session
        images, classes = open_images(batch, session.model.conversion), session.model.classes
        truth = None if labels is None else LabelledImages(images, label_names(labels, images.origin)).indices(classes)
        parts = [
            session.take(images.subset(at), truth if truth is None else truth[at]) for at in session.batches(images)
        ]
        probabilities, drift = map(np.concatenate, zip(*parts, strict=True))
        return session.model._named(images, Answers(probabilities, drift))

    def run(self, images: Iterable[Any], *, skip_bad: bool = False) -> Iterator[Predictions]:
        """`step` through single images or their paths, `target_batch` at a time. The iterable need not end.

        A broken image raises once those before it have been predicted, or with `skip_bad` is named and left out.
        """
        for batch in batches_of(images, self._session.settings.target_batch, self._session.model.conversion, skip_bad):
            predictions = self.step(batch)
            batch.clear()
            yield predictions

    def result(self, *, ensemble: bool = False) -> Model:
        """An ordinary model of what has been learnt so far: the learners' mean, or with `ensemble` all of them."""
        session = self._session
        model, step = session.result(ensemble)
        model.history.append(session.record(self.images, stream_outcome(session.findings), step))
        return model

    def snapshot(self, path: StrPath, *, ensemble: bool = False) -> None:
        """Save `result` as a `.dhd` file, which a reader never finds half written. It changes nothing in the stream."""
        self.result(ensemble=ensemble).save(path)

    def evaluate(self, data: Data, *, ensemble: bool = False) -> Evaluation:
        """Score `result` on labelled `data`, without learning and without the feature cache: one-pass accuracy."""
        session, model = self._session, self.result(ensemble=ensemble)
        labelled = open_labelled(data, model.conversion)
        labels, images = labelled.indices(model.classes), labelled.images
        batches = (session.embedder.once(images.subset(part))[1] for part in session.batches(images))
        logits = torch.cat([session.outputs(model, inputs)[0] for inputs in batches])
        return evaluate_probabilities(logits.softmax(1).numpy(), labels, model.classes, images.name)

    def save(self, path: StrPath) -> None:
        """Write all that `restore` needs: the learners, the optimiser and the scores. It is not a `.dhd` file."""
        if Path(path).suffix.lower() == ".dhd":
            raise DhdError(f"{path}: a stream's state is no model. For a model, call result().save(path).")
        self._session.trainer.check_finite()
        with warnings.catch_warnings(action="ignore"):  # That the file exists is no sign of a stopped run here.
            checkpoint = Checkpoint(path, self._identity, resume=False)
        checkpoint.write(self._session.state_dict())

    def restore(self, path: StrPath) -> None:
        """Go on from a file that `save` wrote for a stream with the same model and arguments."""
        state = Checkpoint(path, self._identity, resume=True).saved
        if state is None:
            raise DhdError(f"{path}: no such file.")
        self._session.load_state_dict(state)

    def _snapshot_is_due(self, before: int) -> bool:
        """After a step that began with that many images seen."""
        return self._snapshot_every is not None and self.images // self._snapshot_every > before // self._snapshot_every

    def _timely_snapshot(self) -> None:
        assert self._out is not None
        model = self.result(ensemble=self._ensemble)
        try:
            model.save(self._out)
        except DhdError as error:  # A full disk is no reason to stop predicting.
            warnings.warn(f"{error} The stream goes on without this snapshot.", stacklevel=3)

    @cached_property
    def _identity(self) -> dict[str, object]:
        return self._session.identity()
