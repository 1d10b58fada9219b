"""Choosing a student, training it, and giving it all that an ordinary model knows."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor

from dhd.data.batches.augment import ImageViews
from dhd.data.batches.batch import Feed
from dhd.data.batches.samples import FittedImages
from dhd.methods.distilling import Distilling, TunedDistilling
from dhd.methods.settings import Schedule
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import Network, fresh_network
from dhd.model.tuning import Tuning
from dhd.source.distilling.lesson import Lesson
from dhd.source.heads import HeadPlan
from dhd.source.learning import SourcePlan, learn_source
from dhd.source.split import Split
from dhd.source.teaching import taught_network
from dhd.source.training import Blueprint
from dhd.training.loop import fit
from dhd.training.runtime import Runtime

FAST_BACKBONE = "mobilenetv3_large_100.ra_in1k"
# A backbone with fewer weights is cheap to tune, and sees too little to overrule a teacher.
_LIGHT = 10_000_000
_TUNING = Schedule(lr=1e-4, backbone_rate=3.0, weight_decay=0.0, target_batch=16)
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 10, 200, 2000
_MOST_PROJECTED = 3000


@dataclass(frozen=True)
class Course:
    """How a student is taught: its backbone may be `tuned` too."""

    blueprint: Blueprint
    augment: tuple[str, ...]
    tuned: bool


def is_light(encoder: Encoder) -> bool:
    """Whether the backbone is one for a small device."""
    return sum(weight.numel() for weight in encoder.parameters()) < _LIGHT


def train_student(
    encoder: Encoder, lesson: Lesson, split: Split, course: Course, runtime: Runtime, record: dict[str, Any]
) -> Model:
    """A model behind `encoder` that has learnt the trained part's `lesson`. Its history begins with `record`."""
    blueprint, images, embeddings = course.blueprint, lesson.images, None
    settings = blueprint.settings(encoder.architecture.name, len(images))
    if encoder.pretrained:
        embeddings = Embedder(encoder, precision=runtime.precision).prepare(images).embeddings()
        # Without groups the trained images are not scored. Their labels may no longer be the teacher's.
        network, _ = taught_network(encoder, embeddings, replace(split, groups=None), settings, runtime)
        if course.tuned:
            _learn_from_images(_tuning(network, embeddings, lesson, blueprint), lesson, course, runtime)
            embeddings = None
    else:
        network = fresh_network(encoder, encoder.measure_width(), len(lesson.classes)).to(runtime.device)
        schedule = replace(settings, target_batch=settings.source_batch)
        _learn_from_images(Distilling(network, schedule, lesson.probabilities), lesson, course, runtime)
    student = Model.fresh(lesson.classes, network.eval().requires_grad_(), course.augment)
    tuning = Tuning.of(encoder.pretrained, course.tuned)
    record = {**record, "settings": asdict(settings), "backbone": tuning.value}
    learn_source(student, split, SourcePlan(HeadPlan(), blueprint.memory, record), runtime, embeddings)
    _disown_the_labels(student)
    return student


def _tuning(network: Network, embeddings: Tensor, lesson: Lesson, blueprint: Blueprint) -> TunedDistilling:
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _PASSES * len(embeddings) // _TUNING.target_batch))
    schedule, projection = replace(_TUNING, steps=steps).updated(blueprint.changes), None
    if lesson.embeddings is not None:
        # Ridge regression, from the student's standardised embeddings to the teacher's.
        standardise = network.neck.get_submodule("0")
        rows = standardise(embeddings[:_MOST_PROJECTED].to(standardise.get_buffer("mean").device)).cpu()
        gram = rows @ rows.T
        gram += gram.diagonal().mean() * torch.eye(len(gram))
        projection = rows.T @ torch.linalg.solve(gram, lesson.embeddings[:_MOST_PROJECTED])
    return TunedDistilling(network, schedule, lesson.probabilities, lesson.embeddings, projection)


def _learn_from_images(method: Distilling, lesson: Lesson, course: Course, runtime: Runtime) -> None:
    encoder = method.network.encoder
    assert isinstance(encoder, Encoder)
    samples, views = FittedImages(lesson.images, encoder.preprocessing), ImageViews(course.augment, runtime.device)
    fit(method, Feed(lesson.images.origin, views, samples, lesson.labels[:0], samples), runtime, "Distilling")


def _disown_the_labels(student: Model) -> None:
    """They are a teacher's guesses. So no image can check for forgetting, and no score is an accuracy."""
    memory, statistics = student.source.memory, student.source.statistics
    student.source.memory = replace(memory, check=torch.zeros_like(memory.check), stage=torch.ones_like(memory.stage))
    student.source.profile = replace(student.source.profile, held_out=torch.tensor(False))
    # A class that the teacher never gave has no place of its own among the embeddings.
    seen = statistics.counts[:, None] > 0
    student.source.statistics = replace(
        statistics, mean=statistics.mean.where(seen, statistics.shares @ statistics.mean)
    )
