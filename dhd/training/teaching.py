"""An offline run with labels: they correct the opinion, the network learns that, and they judge the result."""

from dataclasses import replace

import torch
from torch import Tensor

from dhd.data.batches.batch import Feed
from dhd.data.images.image_set import Joined
from dhd.judging.evidence import check_correct
from dhd.judging.label_referee import LabelReferee
from dhd.judging.referee import Candidate
from dhd.judging.rules import OFFLINE, SIGMAS, judge
from dhd.judging.summary import outcome
from dhd.judging.verdict import Alternative, Change
from dhd.labelling.overlap import marks
from dhd.labelling.whole import Finds
from dhd.methods.double_head import DoubleHead, DoubleHeadSettings
from dhd.model.embedder import Prepared
from dhd.model.growing import describe_new_classes
from dhd.model.tuning import Tuning, milliseconds
from dhd.training.loop import fit
from dhd.training.offline import GLIMPSED_IMAGES, OfflineSession

# At least this part of the probe teaches a network before it is tried on the labelled images.
_FIRST_LESSON = 0.8
# A new class's logit has much further to go than any other.
_FASTER_IF_NEW = 5


def teach(session: OfflineSession) -> Change[Candidate]:
    """Train the session's model with the labels, and return how they see the original and it."""
    given, first = session.given, session.hearing
    original, done = session.referee(first).original, _adapt_without_labels(session)
    model, hearing = session.model, first.after(session.look(session.probe)) if done else first
    referee, probabilities = LabelReferee.of(first, hearing), hearing.opinion.probabilities
    # A run that kept the original has added its new classes, and has not learnt them.
    statistics = model.source.statistics
    new = bool(given.new_classes) or (statistics.known and not statistics.counts.all())
    finds = session.finds(hearing, trained=bool(done))
    session.add_new_classes()

    # A network that knows less than its teacher shows that only on images which it has not seen.
    shortfall, sigmas, tuning = 0.0, 0.0, session.tuning if not done and session.taught else Tuning.FROZEN
    if session.adviser or tuning.moves_backbone:
        count = max(len(probabilities) - len(given.labels), int(_FIRST_LESSON * len(probabilities)), 1)
        done = _learn(session, tuning, probabilities[:count], finds, new, done)
        embeddings = session.probe.embeddings()
        answers = model.observe([embeddings]).predicted
        shortfall, sigmas = referee.shortfall(answers[count:])
        if tuning.moves_backbone and model.encoder.pretrained:
            model.source.follow(session.embedder, (replace(session.probe, kept=embeddings), answers))
    else:
        embeddings = session.probe.embeddings()
    done = _learn(session, Tuning.FROZEN, probabilities, finds, new, done, embeddings)
    describe_new_classes(model, embeddings[hearing.labels.places], given.labels)
    model.learnt_from = list(dict.fromkeys([*model.learnt_from, *marks(given.images)]))

    evidence = replace(
        original.evidence, check_correct=replace(original.evidence.check_correct, after=check_correct(model))
    )
    after = Candidate(done, model.observe([embeddings]), probabilities.argmax(1), evidence)
    seen = referee.examine_both(Change(replace(original, outputs=original.outputs.among(len(given.classes))), after))
    if not (measured := seen.after.evidence.measured):
        return seen
    better, unseen = None, max(0.0, referee.opinion_accuracy - max(0.0, shortfall))
    if session.adviser and sigmas >= SIGMAS:
        accuracies = Change(unseen, referee.opinion_accuracy)
        times = Change(milliseconds(model.encoder), milliseconds(session.adviser.encoder))
        better = Alternative(session.adviser.name, accuracies, times)
    # What the network could not learn even of the images that it saw is out of its accuracy already.
    measured = replace(measured, shortfall=max(0.0, measured.accuracy.after - unseen), alternative=better)
    return replace(seen, after=replace(seen.after, evidence=replace(seen.after.evidence, measured=measured)))


def _adapt_without_labels(session: OfflineSession) -> int:
    """Run the method first, unless it is the one that learns the opinion. Returns the steps run."""
    if session.taught:
        return 0
    if outcome(judge(session.train().best.evidence, OFFLINE), session.selects) == "kept the original":
        session.start()
        return 0
    if session.tuning.moves_backbone:
        session.model.source.follow(session.embedder, (session.probe, session.look(session.probe).predicted))
    return int(session.settings.steps)


def _learn(
    session: OfflineSession, tuning: Tuning, probabilities: Tensor, finds: Finds | None, new_classes: bool,
    done: int, embeddings: Tensor | None = None,
) -> int:  # fmt: skip
    """Teach the first images' `probabilities` and any `finds` to what `tuning` trains. Returns the steps now `done`."""
    settings, asked = session.settings, session.request.changes
    if tuning is not session.tuning or not session.taught:
        settings = DoubleHeadSettings.defaults(tuning)
        settings = replace(settings, steps=min(settings.steps, session.settings.steps))
    if new_classes and "lr" not in asked:
        faster = {"lr": _FASTER_IF_NEW * settings.lr, "backbone_rate": settings.backbone_rate / _FASTER_IF_NEW}
        settings = replace(settings, **faster)
    target = session.probe.first(len(probabilities))
    if finds:
        found, probabilities = session.embedder.prepare(finds.images), torch.cat([probabilities, finds.probabilities])
        kept = None if target.kept is None else torch.cat([target.kept, found.embeddings()])
        embeddings = None if embeddings is None else torch.cat([embeddings, found.embeddings()])
        target = Prepared(session.embedder, Joined([target.images, finds.images]), kept)
    (replayed,) = session.feeds(target)
    source, samples = replayed.source, replayed.target
    if session.tuning.moves_backbone and not tuning.moves_backbone:
        samples = target.embeddings() if embeddings is None else embeddings
        source = session.embedder.embed(source) if len(replayed.labels) else samples[:0]
        session.glimpse = samples[:GLIMPSED_IMAGES]
    session.model.network.requires_grad_()
    tuning.freeze(session.model.network)
    setup = session.setup(not tuning.moves_backbone, len(target))
    learner = DoubleHead(replace(setup, opinion=lambda _: probabilities, new_classes=new_classes), settings)
    session.model.target_head, session.model.gamma = learner.target_head, learner.gamma
    feed = Feed(replayed.origin, session.views(tuning), source, replayed.labels, samples)
    for name, points in fit(learner, feed, session.runtime, "Learning", observe=lambda: session.first).items():
        session.losses.setdefault(name, []).extend((done + step, value) for step, value in points)
    return done + settings.steps
