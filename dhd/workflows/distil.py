"""Train another backbone on the target's images, from a teacher."""

import math
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dhd.data import Data, Files, ImageSet, open_images
from dhd.data.batches.augment import PHOTO_KINDS, SMALL_KINDS, parse_kinds
from dhd.data.batches.samples import content_order
from dhd.data.batches.sizes import parse_shape
from dhd.data.images.conversion import PLAIN, Conversion
from dhd.data.images.marks import marked
from dhd.data.images.window import parse_window
from dhd.data.sets.several import several
from dhd.data.tables.class_names import ClassNames
from dhd.devices import seeded
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.judging.rules import OFFLINE, WITH_LABELS, judge
from dhd.judging.summary import outcome, summarise
from dhd.judging.verdict import Change
from dhd.labelling.given import open_given
from dhd.labelling.overlap import marks
from dhd.labelling.shares import Shares, parse_shares
from dhd.model.backbones import LARGEST_SMALL_SIDE, SMALL
from dhd.model.embedder import Embedder
from dhd.model.foreign.inputs import Inputs, Numbers, Size
from dhd.model.model import Model
from dhd.model.onnx_model import OnnxModel
from dhd.model.predictions import Classifier
from dhd.model.provenance import verdict_record
from dhd.model.witnesses import Adviser, open_adviser
from dhd.precision import AUTO
from dhd.report.words.findings import reason
from dhd.scores.distillation import Distillation
from dhd.source.distilling.correcting import Correction
from dhd.source.distilling.lesson import Teacher, ask_model, ask_table, open_teacher
from dhd.source.distilling.speed import milliseconds
from dhd.source.distilling.student import FAST_BACKBONE, Course, is_light, train_student
from dhd.source.split import typical_size
from dhd.source.training import Blueprint
from dhd.training.runtime import Runtime
from dhd.workflows.export import export


def distil(
    teacher: Model | Files | StrPath,
    target: Data,
    *,
    backbone: str | None = None,
    size: int | tuple[int, int] | str | None = None,
    seed: int = 0,
    fine_tune: bool | None = None,
    correct: bool | None = None,
    shares: Shares | None = None,
    learn_from: Data | Sequence[Data] | None = None,
    witness: str | None = None,
    steps: int | None = None,
    memory: int = 0,
    augment: str | Iterable[str] | None = None,
    window: str | Sequence[int] | None = None,
    transparency: str | None = None,
    classes: ClassNames | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    teacher_size: Size | None = None,
    crop: Size | None = None,
    interpolation: str | None = None,
    timing: bool = True,
    device: str = "auto",
    precision: str = AUTO,
) -> Model:
    """Return a student that has learnt `teacher`'s answers on `target`. Its `distillation` compares the two.

    Args:
        teacher: A model, a `.dhd` or an exported `.onnx` file, or a table of any model's predictions for `target`.
            Anybody else's `.onnx` file is run on `target`, and then counts as a table.
        target: Images of the domain that the student will meet, whose labels are never read. A tenth is held out.
        backbone: As in `train`. The default for a table is that of `train`. For a model it is
            "mobilenetv3_large_100.ra_in1k", or "small" if the teacher reads images of up to 64 pixels a side.
        size: The student's input, as in `train`. The default student of a `Model` reads its teacher's size.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        fine_tune: Train the last quarter of a pretrained backbone. It is the default below 10 million weights.
        correct: Learn a second opinion on the teacher's answers, as `adapt` would, and give a `verdict`. It is the
            default with any of the next three, and for a pretrained student of a table or an `.onnx` file.
        shares: As in `adapt`.
        learn_from: As in `adapt`. The labelled images have to be among the target's.
        witness: As in `adapt`. A student of 10 million weights or more is its own.
        steps: The number of updates.
        memory: Target images a class to keep in the model, under the teacher's labels, for methods that replay.
        augment: As in `train`. The default is the teacher's, where it has any.
        window: As in `train`, for a table. A model's student takes the teacher's.
        transparency: The same.
        classes: As in `attach`, for somebody else's `.onnx` file whose metadata does not name them.
        mean: As in `attach`, for such a file that takes floats.
        std: The same.
        teacher_size: As `size` in `attach`, for such a file that leaves the size free, or before a `crop`.
        crop: As in `attach`, for such a file.
        interpolation: The same.
        timing: Export both models to a temporary folder, and time them in ONNX Runtime. A table cannot be timed.
        device: A torch device, or "auto".
        precision: As in `train`.
    """
    # Open.
    check_range("memory", memory, 0)
    runtime = Runtime.choose(device, precision)
    master = open_teacher(teacher, device, classes, Inputs.parse(teacher_size, crop, interpolation, mean, std))
    model = master if isinstance(master, Model) else None
    usual = PLAIN if isinstance(master, Files) else master.conversion
    conversion = Conversion(parse_window(window) or usual.window, transparency or usual.transparency)
    if isinstance(master, Classifier) and conversion != usual:
        raise DhdError("A student reads images as its teacher does. Only a table takes another window or transparency.")
    kinds = parse_kinds(augment) if augment is not None else model.augment if model else None
    shape = parse_shape(size)
    changes = {} if steps is None else {"steps": steps}
    blueprint = Blueprint(False, None, changes, shape, conversion, kinds, (), memory, seed)
    blueprint.settings(SMALL, 1)  # Refuses bad steps before the work.
    images = open_images(target, conversion)

    told = shares is not None or learn_from is not None or witness is not None
    if told and correct is False:
        raise DhdError("Shares, labels and a witness serve to correct the teacher. Leave them out to copy it.")

    # Ask the teacher, form an opinion, and teach the student.
    with seeded(seed, runtime.device):
        said = ask_table(master, images) if isinstance(master, Files) else ask_model(master, images, runtime)
        given = open_given(several(learn_from), said.images, said.classes, False)
        wanted = parse_shares(shares, said.classes, model.source.profile.shares if model else None)
        some = said.images.subset(content_order(said.images))
        if backbone is None:
            backbone, blueprint = _default_student(master, blueprint, some)
        if kinds is None:
            kinds = SMALL_KINDS if backbone == SMALL else PHOTO_KINDS
        encoder = blueprint.encoder(backbone, kinds, some).to(runtime.device)
        light, correction = is_light(encoder) or not encoder.pretrained, None
        # The labels that taught the teacher now teach the student, and must not score it.
        learnt = list(master.learnt_from) if isinstance(master, Classifier) else []
        if told or (encoder.pretrained and not model if correct is None else correct):
            adviser = (
                open_adviser(witness, None, said.classes, conversion, runtime.device) if light or witness else None
            )
            adviser = adviser or (Adviser(backbone, encoder) if encoder.pretrained else None)
            stale = torch.from_numpy(marked(given.images, learnt))
            correction = Correction(said, given, stale, adviser, wanted, runtime.precision)
        lesson = correction.lesson if correction else said
        split, course = lesson.split(said), Course(blueprint, kinds, light if fine_tune is None else fine_tune)
        record: dict[str, Any] = {
            "verb": "distil",
            "seed": seed,
            "teacher": "table" if isinstance(master, Files) else "model",
        }
        student = train_student(encoder, lesson.of(split.trained.images), split, course, runtime, record)
    student.learnt_from = list(dict.fromkeys([*learnt, *marks(given.images)]))

    # Compare them.
    held, record = split.held, student.history[0]
    agreement = student.source.profile.accuracy if len(held) else None
    record |= {"corrected": correction and correction.changed, "agreement": agreement, "agreement_images": len(held)}
    student.distillation = Distillation(agreement, len(held), record["corrected"])
    if correction:
        outputs = student.observe(Embedder(encoder, precision=runtime.precision).prepare(lesson.images))
        seen = correction.examine(record["settings"]["steps"], outputs)
        findings = judge(seen.after.evidence, WITH_LABELS if len(given.labels) else OFFLINE)
        student.verdict = summarise(
            outcome(findings, False), reason(findings), findings, seen, Change(math.nan, math.nan)
        )
        record |= {"outcome": student.verdict.outcome, **verdict_record(student.verdict)}
    _warn_of_losses(student, master)
    if isinstance(master, Classifier):
        record["parent"] = master.id
        if timing:
            student.distillation = _timed(student.distillation, master, student, split.trained.images)
    return student


def _default_student(teacher: Teacher, blueprint: Blueprint, images: ImageSet) -> tuple[str, Blueprint]:
    if not isinstance(teacher, Classifier):
        return blueprint.default_backbones(images, len(images))[0], blueprint
    if isinstance(teacher, Model):
        # A small defect does not survive a smaller size than the teacher's.
        blueprint = replace(blueprint, size=blueprint.size or teacher.preprocessing.shape)
    return SMALL if max(blueprint.size or typical_size(images)) <= LARGEST_SMALL_SIDE else FAST_BACKBONE, blueprint


def _warn_of_losses(student: Model, teacher: Teacher) -> None:
    shares = student.verdict.class_shares.after.values() if student.verdict else student.source.statistics.counts
    if lost := [name for name, share in zip(student.classes, shares, strict=True) if not share]:
        warnings.warn(
            f"The student saw no image of {len(lost)} class(es), such as {lost[0]!r}, and will miss them.", stacklevel=3
        )
    if isinstance(teacher, Model | OnnxModel) and teacher.info()["calibration"]:
        warnings.warn("The teacher's rule for review does not hold for the student. Calibrate it anew.", stacklevel=3)


def _timed(result: Distillation, teacher: Classifier, student: Model, images: ImageSet) -> Distillation:
    def exported(model: Classifier, folder: Path) -> Path:
        return export(model, folder).files[0] if isinstance(model, Model) else Path(model.origin)

    try:
        with tempfile.TemporaryDirectory() as folder:
            files = exported(teacher, Path(folder, "teacher")), exported(student, Path(folder, "student"))
            slow, fast = milliseconds(files, images)
    except DhdError as error:
        warnings.warn(f"The speed-up was not measured, since an export failed. {error}", stacklevel=3)
        return result
    return replace(result, speed_up=slow / fast, teacher_ms=slow, student_ms=fast)
