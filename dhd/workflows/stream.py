"""Adapt a model on images that are predicted, learnt from once, and gone."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dhd import processes
from dhd.data import Data, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.labels import label_names
from dhd.data.samples import in_content_order
from dhd.devices import seeded
from dhd.diagnostics.metrics import Evaluation, evaluate_probabilities
from dhd.diagnostics.online import OnlineScores, Tally
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.methods import method_named
from dhd.methods.base import Setup
from dhd.methods.settings import Regime
from dhd.methods.streaming.base import StreamMethod, stream_settings
from dhd.model.ensemble import merge_into
from dhd.model.model import Model
from dhd.model.predictions import Predictions
from dhd.training.checkpoint import Checkpoint, State
from dhd.training.online import OnlineTrainer
from dhd.training.runtime import Runtime
from dhd.workflows.identity import data_identity, model_identity
from dhd.workflows.replay import check_needs
from dhd.workflows.stream_reading import batches_of, learners_outputs, read_batch
from dhd.workflows.stream_sources import several_sources, source_feeds
from dhd.workflows.stream_watch import Watch


class Stream:
    """A model that learns from each batch once, predicts it, and keeps nothing of it.

    Args:
        model: From `train`, `attach`, `load`, `adapt` or another stream. It is not changed.
        method: One that `dhd methods` lists for streams, or that you have registered.
        settings: Changes to the method's settings, such as `{"learners": 3}`.
        source: Labelled images to replay in place of the memory, or a list of several such sets.
        seed: The same seed, batches and number of threads give the same weights on a CPU.
        fine_tune: Train a pretrained backbone too.
        device: A torch device, or "auto".
        precision: "fp32", or "bf16" for mixed precision.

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
        fine_tune: bool = False,
        device: str = "auto",
        precision: str = "fp32",
    ) -> None:
        if not isinstance(model, Model):
            raise DhdError(f"Stream takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
        runtime, recipe = Runtime.choose(device, precision), method_named(method, "stream")
        if processes.count() > 1:
            raise DhdError("A stream runs in one process. Start it without a launcher.")
        regime = Regime.of(model.encoder.pretrained, fine_tune or getattr(recipe, "runs_backbone", False))
        self._settings = stream_settings(recipe, regime, settings or {})
        check_needs(method, recipe, model, bool(several_sources(source)))
        self._sources = [in_content_order(open_labelled(data, model.window)) for data in several_sources(source)]
        self._original, self._runtime, self._frozen = model, runtime, regime is Regime.FROZEN
        self._record = {"verb": "stream", "method": method, "seed": seed, "backbone": regime.value}
        self.predicts = "before" if getattr(recipe, "predicts_first", False) else "after"
        self.keeps_images: bool = getattr(recipe, "keeps_images", False)
        with seeded(seed, runtime.device):
            self._model = live = _merged(model.copy_to(runtime.device))
            feeds = source_feeds(live, self._sources, runtime, frozen=self._frozen, unused=recipe.source == "unused")
            self._unadapted, self._watch = live.copy_to(runtime.device), Watch(live, self._frozen)
            learner = recipe(Setup.of(live, self._frozen), self._settings)
            live.peers = getattr(learner, "peers", live.peers)
            live.target_head, live.gamma = learner.target_head, learner.gamma
            self._learner, self._trainer = learner, OnlineTrainer(live, learner, feeds, seed, runtime)
        self._tally = Tally(model.classes)

    def __repr__(self) -> str:
        return f"<dhd.Stream: {self._record['method']}, {self.images} images seen>"

    @property
    def images(self) -> int:
        """The number of images seen."""
        return self._tally.images

    @property
    def scores(self) -> OnlineScores | None:
        """Online accuracy, per class and over time, on the images that came with labels. None without any."""
        return self._tally.scores()

    def step(self, batch: Data, labels: Iterable[Any] | None = None) -> Predictions:
        """Learn from a batch of any size, and return its predictions. `labels` only feed `scores`."""
        if isinstance(batch, Iterator):
            raise DhdError("step takes one batch, and an iterator may never end. Pass it to `run`, or make it a list.")
        images, classes = open_images(batch, self._model.window), self._model.classes
        truth = None if labels is None else LabelledImages(images, label_names(labels, images.origin)).indices(classes)
        parts = [self._take(images.subset(part), truth if truth is None else truth[part]) for part in self._cut(images)]
        probabilities, drift = map(np.concatenate, zip(*parts, strict=True))
        return Predictions([images.name(index) for index in range(len(images))], list(classes), probabilities, drift)

    def run(self, images: Iterable[Any], *, skip_bad: bool = False) -> Iterator[Predictions]:
        """`step` through single images or their paths, `target_batch` at a time. The iterable need not end.

        A broken image raises once those before it have been predicted, or with `skip_bad` is named and left out.
        """
        for batch in batches_of(images, self._settings.target_batch, self._model.window, skip_bad):
            predictions = self.step(batch)
            batch.clear()
            yield predictions

    def result(self, *, ensemble: bool = False) -> Model:
        """An ordinary model of what has been learnt so far: the learners' mean, or with `ensemble` all of them."""
        self._trainer.check_finite()
        with torch.inference_mode(False):
            model = self._model.copy_to(self._runtime.device)
        if isinstance(self._learner, StreamMethod):
            self._learner.settle([model.network, *model.peers])
        if not ensemble:
            _merged(model)
        outcome = self._watch.conclude(model) if self.images else "saw no images"
        progress = {"images": self.images, "outcome": outcome, "step": self._learner.steps_done}
        model.history.append({**self._record, "settings": asdict(self._settings), **progress})
        return model

    def evaluate(self, data: Data, *, ensemble: bool = False) -> Evaluation:
        """Score `result` on labelled `data`, without learning and without the feature cache: one-pass accuracy."""
        model, labelled = self.result(ensemble=ensemble), open_labelled(data, self._model.window)
        labels, images = labelled.indices(model.classes), labelled.images
        batches = (self._read(images.subset(part))[1] for part in self._cut(images))
        logits = [learners_outputs(model, inputs, self._frozen)[0] for inputs in batches]
        return evaluate_probabilities(torch.cat(logits).softmax(1).numpy(), labels, model.classes)

    def save(self, path: StrPath) -> None:
        """Write all that `restore` needs: the learners, the optimiser and the scores. It is not a `.dhd` file."""
        if Path(path).suffix.lower() == ".dhd":
            raise DhdError(f"{path}: a stream's state is no model. For a model, call result().save(path).")
        self._trainer.check_finite()
        with warnings.catch_warnings(action="ignore"):  # That the file exists is no sign of a stopped run here.
            checkpoint = Checkpoint(path, self._identity, resume=False)
        checkpoint.write(self._state())

    def restore(self, path: StrPath) -> None:
        """Go on from a file that `save` wrote for a stream with the same model and arguments."""
        state = Checkpoint(path, self._identity, resume=True).saved
        if state is None:
            raise DhdError(f"{path}: no such file.")
        self._load(state)

    @cached_property
    def _identity(self) -> dict[str, object]:
        sources = [data_identity(data.images, list(data.labels)) for data in self._sources]
        inputs = {"model": model_identity(self._original), "source": sources, "precision": self._runtime.precision}
        return {**self._record, **inputs, **asdict(self._settings)}

    def _state(self) -> State:
        parts = {"trainer": self._trainer, "tally": self._tally, "watch": self._watch}
        return {name: part.state_dict() for name, part in parts.items()}  # type: ignore[attr-defined]

    def _load(self, state: State) -> None:
        self._trainer.load_state_dict(state["trainer"])
        self._tally.load_state_dict(state["tally"])
        self._watch.load_state_dict(state["watch"])

    def _cut(self, images: ImageSet) -> list[np.ndarray]:
        size = self._settings.target_batch
        return np.split(np.arange(len(images)), range(size, len(images), size))

    def _take(self, images: ImageSet, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        pixels, inputs = self._read(images)
        samples = inputs.cpu() if self._frozen else pixels
        if self.predicts == "before":
            self._trainer.training_mode(len(images))
            logits, outputs = learners_outputs(self._model, inputs, self._frozen)
            losses = self._trainer.learn(samples)
        else:
            losses = self._trainer.learn(samples)
            logits, outputs = learners_outputs(self._model, inputs, self._frozen)
        _, unadapted = learners_outputs(self._unadapted, inputs, self._frozen)
        probabilities, drift = logits.softmax(1).numpy(), self._watch.see(pixels, unadapted, outputs, logits).numpy()
        self._tally.note(probabilities, drift, losses)
        if labels is not None:
            self._tally.score(labels, probabilities.argmax(1), unadapted.predicted.numpy())
        return probabilities, drift

    def _read(self, images: ImageSet) -> tuple[Tensor, Tensor]:
        return read_batch(images, self._model.encoder, self._frozen)


def _merged(model: Model) -> Model:
    merge_into(model.network, model.peers)
    model.peers = nn.ModuleList()
    return model
