"""A stream over files, with its predictions, its checkpoints and its report."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dhd.data import LabelledImages
from dhd.data.images.skipping import cause_of
from dhd.data.sets.arriving import NOTHING_ARRIVED, Arrival, Arriving
from dhd.data.sets.camera import Camera
from dhd.errors import DhdError
from dhd.judging.summary import trusted
from dhd.model.model import Model
from dhd.report.pages.stream import report_stream
from dhd.report.parts.feature_maps import stream_maps
from dhd.training.arrivals import Stored
from dhd.training.checkpoint import Checkpoint
from dhd.training.prediction_log import STANDARD_STREAM, PredictionLog
from dhd.workflows.stream import Stream


class FileStream(Stream):
    """What `dhd stream` runs."""

    def consume(
        self, target: Stored | Arriving | Camera, predictions: Path | None, checkpoint: Path, resume: bool
    ) -> float:
        """Step through `target`, and return the images a second. Stored data resumes to an unbroken run's result."""
        to_file = predictions not in (None, STANDARD_STREAM)
        identity = {**self._identity, "target or its order": target.identity, "--predictions": to_file}
        progress, log = Checkpoint(checkpoint, identity, resume), predictions and PredictionLog(predictions)
        if progress.saved:
            self._session.load_state_dict(progress.saved)
            if log and progress.saved["log"]:
                log.resume(progress.saved["log"], repeatable=isinstance(target, Stored))

        def note() -> None:
            if log:
                log.settle()
            progress.write({**self._session.state_dict(), "log": log and log.mark})

        def arrivals() -> Iterator[Arrival]:
            try:
                yield from target.batches(self._session.settings.target_batch, self.images)
            except (KeyboardInterrupt, SystemExit, DhdError):
                # Stopped between two steps, as an endless stream mostly is, so the state is a whole one.
                if self.images:
                    note()
                raise

        seen, seconds, noted = self.images, 0.0, False
        for images, labels in arrivals():
            started, steps, before = time.perf_counter(), self._session.method.steps_done, self.images
            try:
                made = self._learn(images, labels)
            except DhdError:
                # An image that cannot be read stops a step before it has changed anything.
                if self.images and self._session.method.steps_done == steps:
                    note()
                raise
            if log:
                log.write(made)
            seconds += time.perf_counter() - started
            # Paths do not arrive twice, and without a checkpoint a resumed run would start its predictions again.
            # A snapshot may replace the model that went in, which only a run with a checkpoint keeps a copy of.
            snapshot = self._snapshot_is_due(before)
            if progress.due or (not before and not isinstance(target, Stored)) or (snapshot and not noted):
                note()
                noted = True
            if snapshot:
                self._timely_snapshot()
        if not self.images:
            raise DhdError(NOTHING_ARRIVED)
        if progress.affordable or not isinstance(target, Stored):
            note()
        return (self.images - seen) / seconds if seconds else 0.0

    def summary(self, model: Model, again: Stored | Arriving | Camera | None, ensemble: bool) -> dict[str, Any]:
        """The run's figures as JSON values. Labelled data that can be read `again` gives the one-pass accuracy."""
        figures = {"method": self._session.request.method, "n": self.images, "outcome": model.history[-1]["outcome"]}
        figures |= {"predicts": self.predicts, "keeps_images": self.keeps_images}
        guard = self._session.trainer.guard
        figures |= {"steps_undone": int(guard.undone) if guard else 0, "kept_original": not model.history[-1]["step"]}
        if self.scores:
            figures |= asdict(self.scores)
        if isinstance(again, Stored) and again.labels:
            with _reading_again("one-pass accuracy"):
                one_pass = self.evaluate(LabelledImages(again.images, again.labels), ensemble=ensemble)
                figures["one_pass_accuracy"] = one_pass.accuracy
        return figures

    def report(self, path: Path, model: Model, figures: dict[str, Any], again: Stored | Arriving | Camera) -> None:
        """Write the page, which shows no image. Data that can be read `again` gives maps of groups of features."""
        session, maps = self._session, {}
        origin = again.images.origin if isinstance(again, Stored) else again.identity
        if isinstance(again, Stored):
            with _reading_again("map in the report"):
                maps = stream_maps(session.unadapted, model, again.images, session.tuning)
        sound = trusted(session.findings)
        report_stream(path, session.parent, model, origin, session.tally, figures, maps=maps, trusted=sound)


@contextmanager
def _reading_again(purpose: str) -> Iterator[None]:
    """A user may delete each image once it has been predicted."""
    try:
        yield
    except DhdError as error:
        warnings.warn(f"{cause_of(error)} So there is no {purpose}.", stacklevel=1)
