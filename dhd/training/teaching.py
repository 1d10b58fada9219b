"""An offline run with labels: they make a teacher, the network copies it, and they judge the result."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from dhd.data.batches.batch import Feed
from dhd.judging import meanings
from dhd.judging.evidence import check_correct
from dhd.judging.label_referee import LabelReferee
from dhd.judging.rules import OFFLINE, judge
from dhd.judging.verdict import Change
from dhd.judging.vote_referee import Candidate
from dhd.labelling.given import GivenLabels
from dhd.labelling.overlap import marks
from dhd.labelling.survey import Survey
from dhd.labelling.teacher import taught
from dhd.methods.double_head import DoubleHead
from dhd.methods.taught import Taught, TaughtSchedule
from dhd.model.growing import add_classes, describe_new_classes
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.scores.outputs import Outputs
from dhd.training.loop import fit
from dhd.training.offline import OfflineSession


def teach(session: OfflineSession, given: GivenLabels) -> Change[Candidate]:
    """Train the session's model with the labels, and return how they see the original and it.

    Labels never move a backbone, since cross-fitting would then take a whole run for each fold.
    """
    others, places = given.beside(session.probe.images)
    # A run that kept the original has added its new classes, and has not learnt them.
    probe, statistics = len(session.probe), session.model.source.statistics
    new_classes = bool(given.new_classes) or (statistics.known and not statistics.counts.all())

    def look() -> tuple[Tensor, Outputs, Survey]:
        embeddings = torch.cat([session.probe.embeddings(), *(one.cpu() for one in session.embedder.batches(others))])
        outputs = session.model.observe([embeddings])
        return embeddings, outputs, Survey.of(session.model, outputs)

    correct, (embeddings, original, first) = check_correct(session.model), look()
    survey, done = first, _adapt_without_labels(session)
    if done:
        embeddings, _, survey = look()
    referee = LabelReferee.of(given, places, session.original, original.predicted, Change(first, survey))
    probabilities, model = taught(survey, places, given.labels, len(given.classes)), session.model
    if new_classes:
        session.original = session.original.copy_to(session.runtime.device)
        for one in session.original, model:
            add_classes(one, given.classes)
    steps = _copy_teacher(session, embeddings, probabilities, new_classes, done)
    describe_new_classes(model, embeddings[places], given.labels)
    model.learnt_from = list(dict.fromkeys([*model.learnt_from, *marks(given.images)]))

    before, after = _on_probe(original, probe, model), model.observe([embeddings[:probe]])
    known = probabilities[:probe], int(model.source.memory.check.sum())
    return Change(
        referee.examine(0, Change(before, before), *known, Change(correct, correct)),
        referee.examine(steps, Change(before, after), *known, Change(correct, check_correct(model))),
    )


def _adapt_without_labels(session: OfflineSession) -> int:
    """Run the method first, unless all that it would learn is the teacher's starting point. Returns the steps run."""
    session.losses = {}
    as_usual = session.recipe is DoubleHead and session.request.changes.keys() <= {"steps"}
    if as_usual and not session.tuning.moves_backbone:
        return 0
    best = session.train().best
    if meanings.outcome(judge(best.evidence, OFFLINE), session.selects) == "kept the original":
        session.start()
        session.losses = {}
        return 0
    if session.tuning.moves_backbone:
        session.model.source.follow(session.embedder, (session.probe, best.outputs.predicted))
    return int(session.settings.steps)


def _copy_teacher(session: OfflineSession, target: Tensor, probabilities: Tensor, new_classes: bool, done: int) -> int:
    """Train all behind the backbone, with the source replayed. Returns the steps run, with those `done` before."""
    settings = TaughtSchedule.for_a_target(len(target), new_classes)
    if "steps" in session.request.changes:
        settings = replace(settings, steps=session.settings.steps)
    (replayed,) = session.feeds()
    source = replayed.source if len(replayed.labels) else target[:0]
    if session.tuning.moves_backbone and len(replayed.labels):
        source = session.embedder.embed(source)
    views = session.views(Tuning.FROZEN)
    learner = Taught(session.setup(True, len(target)), settings, probabilities, new_classes)
    losses = fit(
        learner, Feed(session.images.origin, views, source, replayed.labels, target), session.runtime, "Learning"
    )
    for name, points in losses.items():
        session.losses.setdefault(name, []).extend((done + step, value) for step, value in points)
    return done + settings.steps


def _on_probe(outputs: Outputs, count: int, model: Model) -> Outputs:
    """The first `count` rows, with a place for each of `model`'s new classes, which never win."""
    new = len(model.classes) - outputs.logits.shape[1]
    rows = {name: getattr(outputs, name)[:count] for name in ("points", "logits", "margins", "features")}
    rows["logits"] = functional.pad(rows["logits"], (0, new), value=-torch.inf)
    return Outputs(**rows, landmarks=functional.pad(outputs.landmarks, (0, 0, 0, new)))
