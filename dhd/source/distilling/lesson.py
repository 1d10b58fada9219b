"""What a teacher says of the target's images, be it a model or a table."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dhd.data import Files, ImageSet, LabelledImages
from dhd.data.images.places import place_of
from dhd.data.tables.class_names import ClassNames
from dhd.data.tables.listing_files import LISTING_SUFFIXES, read_listing
from dhd.data.tables.listings import Listing
from dhd.data.tables.matching import matches
from dhd.data.tables.prediction_tables import read_predictions
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.embedder import Embedder
from dhd.model.foreign.checkpoints import refuse_other_frameworks
from dhd.model.foreign.inputs import Inputs
from dhd.model.model import Model
from dhd.model.onnx_model import export_errors
from dhd.model.opening import as_classifier
from dhd.model.predictions import Classifier
from dhd.model.profile import ClassStatistics
from dhd.source.distilling.onnx_teacher import OnnxTeacher
from dhd.source.split import Part, Split, check_classes
from dhd.training.runtime import Runtime
from dhd_export.contract import TASK_OUTPUTS
from dhd_export.sessions import open_session

_NEAR_COPIES = 0.5

Teacher = Classifier | OnnxTeacher | Files


@dataclass(frozen=True)
class Lesson:
    """The teacher's `probabilities` [n, classes] for `images`. A `Model` also shows its standardised `embeddings`."""

    images: ImageSet
    classes: list[str]
    probabilities: Tensor
    embeddings: Tensor | None = None

    @property
    def labels(self) -> Tensor:
        """Each image's most probable class."""
        return self.probabilities.argmax(1)

    def of(self, images: ImageSet) -> "Lesson":
        """The same for some of its images."""
        places = {self.images.digest(index): index for index in range(len(self.images))}
        rows = torch.tensor([places[images.digest(index)] for index in range(len(images))], dtype=torch.long)
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return replace(self, images=images, probabilities=self.probabilities[rows], embeddings=embeddings)

    def split(self, said: "Lesson") -> Split:
        """About a tenth is held out with its near copies, as of a source, under the labels that the teacher `said`."""
        named = LabelledImages(self.images, [self.classes[index] for index in self.labels.tolist()])
        check_classes(self.classes, "The teacher")
        if len(named.classes) < 2:
            raise DhdError(
                f"{self.images.origin}: the teacher calls every image {named.labels[0]!r}, and a student needs to see "
                "at least two classes."
            )
        drawn = Split.drawn(named, _NEAR_COPIES)
        trained = Part(drawn.trained.images, self.of(drawn.trained.images).labels)
        held = Part(drawn.held.images, said.of(drawn.held.images).labels)
        return Split(self.classes, trained, held, drawn.groups)


def open_teacher(
    teacher: Classifier | Files | StrPath, device: str, classes: ClassNames | None, inputs: Inputs
) -> Teacher:
    """A model, the place of a table, or somebody else's ONNX file, which alone takes `classes` and `inputs`."""
    place = teacher.path if isinstance(teacher, Files) else teacher
    if (
        isinstance(place, str | os.PathLike)
        and isinstance(path := place_of(place), Path)
        and path.suffix.lower() == ".onnx"
    ):
        # On the CPU, since a GPU's kernels can be wrong without an error.
        with export_errors():
            session = open_session(path, "cpu", torch.get_num_threads())
        if not set(TASK_OUTPUTS) <= {output.name for output in session.get_outputs()}:
            return OnnxTeacher(path, session, classes, inputs)
    if classes is not None or any(vars(inputs).values()):
        raise DhdError(
            "--classes, --mean, --std, --teacher-size, --crop and --interpolation are only for an ONNX file that dhd "
            "did not export. Leave them out."
        )
    if isinstance(teacher, Classifier):
        return teacher
    files = Files(teacher) if isinstance(teacher, str | os.PathLike) else teacher
    if not isinstance(files, Files):
        raise DhdError(f"A teacher is a Model, or the path of a model or a table, not {type(teacher).__name__}.")
    path = files.place
    if path.suffix.lower() in LISTING_SUFFIXES:
        return files
    if not isinstance(path, Path):
        raise DhdError(f"{path}: a teacher at a URL is a table, such as a .csv file. Download a model first.")
    if path.suffix.lower() != ".onnx":
        refuse_other_frameworks(path)
    try:
        return as_classifier(path, device)
    except DhdError as error:
        advice = " A teacher is a .dhd file, an .onnx file, or a table such as a .csv file."
        raise DhdError(f"{error}{advice * (path.suffix.lower() not in ('.dhd', '.onnx'))}") from error


def ask_model(teacher: Classifier | OnnxTeacher, images: ImageSet, runtime: Runtime) -> Lesson:
    """What it predicts."""
    if isinstance(teacher, OnnxTeacher):
        return Lesson(images, teacher.classes, teacher.probabilities(images))
    answers = teacher.predict(images, device=str(runtime.device), precision=runtime.precision)
    lesson = Lesson(images, answers.classes, torch.from_numpy(answers.probabilities))
    if not isinstance(teacher, Model):
        return lesson
    points = teacher.observe(Embedder(teacher.encoder, precision=runtime.precision).batches(images)).points
    statistics = ClassStatistics.measure(points, lesson.labels, len(lesson.classes))
    return replace(lesson, embeddings=statistics.standardiser(teacher.encoder.emphasis(points.shape[1]))(points))


def ask_table(table: Files, images: ImageSet) -> Lesson:
    """Every image needs a prediction, and every row an image, unless the table is read with `skip_bad`."""
    listing = read_listing(table.place, table.columns)
    classes, rows = read_predictions(listing, table.label_column)
    found = matches(listing, images, table.root_place)
    _check_consistent(listing, classes, rows)
    totals = np.zeros((len(images), len(classes)), np.float32)
    for indices, row in zip(found, rows, strict=True):
        totals[indices] += row
    known = totals.any(1)
    strays = [entry for entry, indices in zip(listing.entries, found, strict=True) if not indices]
    if strays:
        fault = f"{listing.path}, {strays[0].where}: {images.origin} has no image {strays[0].path}."
        if not known.any():
            raise DhdError(f"{fault} No row matches any of its images, which have names like {images.name(0)}.")
        _refuse_or_skip(f"{fault} {len(strays)} of the {len(found)} rows match no image.", table.skip_bad)
    if not known.all():
        count, first = (~known).sum(), images.name(int(known.argmin()))
        fault = f"{listing.path}: has no prediction for {count} of the {len(images)} images, such as {first}."
        _refuse_or_skip(fault, table.skip_bad and bool(known.any()))
    probabilities = torch.from_numpy(totals[known] / totals[known].sum(1, keepdims=True))
    return Lesson(images.subset(np.flatnonzero(known)), classes, probabilities)


def _check_consistent(listing: Listing, classes: list[str], rows: np.ndarray) -> None:
    earlier: dict[str, int] = {}
    for entry, row in zip(listing.entries, rows, strict=True):
        if row.any() and (other := earlier.setdefault(entry.path, row.argmax())) != row.argmax():
            raise DhdError(
                f"{listing.path}, {entry.where}: {entry.path} is {classes[row.argmax()]!r} here, and "
                f"{classes[other]!r} in an earlier row. Give each image one row."
            )


def _refuse_or_skip(fault: str, skip: bool) -> None:
    if not skip:
        raise DhdError(f"{fault} --skip-bad goes on without them.")
    warnings.warn(f"{fault} They are left out.", stacklevel=1)
