"""Moving a classifier onto another backbone, which learns the opinion and the memory."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from dhd.data import open_images
from dhd.data.batches.samples import FittedImages
from dhd.data.images.image_set import Joined
from dhd.errors import DhdError
from dhd.judging.evidence import check_correct
from dhd.judging.label_referee import LabelReferee
from dhd.judging.referee import Candidate
from dhd.judging.verdict import Change
from dhd.labelling.overlap import marks
from dhd.model.backbones import SMALL
from dhd.model.embedder import Embedder
from dhd.model.model import Model
from dhd.model.witnesses import NONE
from dhd.source.distilling.lesson import Lesson
from dhd.source.distilling.student import Course, train_student
from dhd.source.split import Part, Split
from dhd.source.training import Blueprint
from dhd.training.offline import OfflineSession


def check_move(backbone: str, unheeded: Mapping[str, object]) -> None:
    """Refuse the small net, and any of the `unheeded` flags that was given."""
    if backbone in (SMALL, NONE):
        raise DhdError("--backbone takes a pretrained one. For the small net, use dhd distil.")
    if given := [flag for flag, value in unheeded.items() if value]:
        raise DhdError(f"--backbone trains new heads in one way, and takes no {given[0]}. Adapt its result with that.")


def move(session: OfflineSession, backbone: str) -> Change[Candidate]:
    """Make the session's `model` one behind that frozen `backbone`, and return how the original and it are seen."""
    old, hearing, runtime, probe = session.model, session.hearing, session.runtime, session.probe.images
    referee = session.referee(hearing)
    images, probabilities = probe, hearing.opinion.probabilities
    if finds := session.finds(hearing):
        images, probabilities = Joined([probe, finds.images]), torch.cat([probabilities, finds.probabilities])
    session.add_new_classes()
    lesson = _with_memory(Lesson(images, session.given.classes, probabilities), old)
    whole = Part(lesson.images, lesson.labels)
    split = Split(lesson.classes, whole, whole[:0])
    blueprint = Blueprint(False, None, {}, None, old.conversion, old.augment, (), 0, session.request.seed)
    encoder = blueprint.encoder(backbone, old.augment, probe).to(runtime.device)
    session.model = model = train_student(encoder, lesson, split, Course(blueprint, old.augment, False), runtime, {})
    _inherit(model, old, runtime.precision)
    model.learnt_from = list(dict.fromkeys([*old.learnt_from, *marks(session.given.images)]))

    outputs = model.observe(Embedder(encoder, precision=runtime.precision).prepare(probe))
    before = replace(referee.original, outputs=session.first.among(len(lesson.classes)))
    seen = Change(before, referee.examine(model.history.pop()["settings"]["steps"], outputs, check_correct(model)))
    model.history = [*old.history]
    if len(session.given.labels):
        return LabelReferee.of(hearing, hearing).examine_both(seen)
    return replace(seen, after=referee.confirm(seen.after))


def _with_memory(lesson: Lesson, old: Model) -> Lesson:
    if not (memory := old.source.memory.replayed):
        return lesson
    known: Tensor = torch.nn.functional.one_hot(memory.labels, len(lesson.classes)).float()
    images = Joined([lesson.images, open_images(memory.images.numpy())])
    return Lesson(images, lesson.classes, torch.cat([lesson.probabilities, known]))


def _inherit(model: Model, old: Model, precision: str) -> None:
    """The memory at the new size, and the source's class shares."""
    memory, source = old.source.memory, model.source
    if memory:
        images = FittedImages(open_images(memory.images.numpy()), model.preprocessing)[torch.arange(len(memory))]
        source.memory = replace(memory, images=images, embeddings=None)
        source.ready_for(Embedder(model.encoder, precision=precision), backbone_moves=False)
    source.profile = replace(source.profile, shares=old.source.profile.shares)
