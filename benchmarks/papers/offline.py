"""Adapting to one domain, or to several in turn. Target labels only score: a method gets the images alone."""

from dataclasses import replace

import torch

import dhd
from benchmarks.domains import of_classes, shuffled
from benchmarks.papers.bench import DEFAULT, UNADAPTED, WHOLE, Bench, Figures, Run, fingerprint, without_checks
from benchmarks.papers.central_claim import discrepancies
from benchmarks.papers.domains import domain
from dhd.data import ImageSet, LabelledImages
from dhd.data.batches.samples import content_order, in_content_order
from dhd.devices import seeded
from dhd.model.embedder import Embedder
from dhd.model.memory import first_of_each_class
from dhd.source.heads import HeadPlan, fit_source_heads
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd.training.session import Request, Session

REMEMBERED = 10
_last_first_step: dict[str, dhd.Model] = {}


def accuracy(bench: Bench, run: Run) -> Figures:
    """On the target."""
    return {"target": _score(bench, run, _adapted(bench, run), domain(bench.data, run.task[1], "test"))}


def few_classes(bench: Bench, run: Run) -> Figures:
    """The accuracy on a target that has only every third class."""
    whole = domain(bench.data, run.task[1])
    target = of_classes(whole, whole.classes[::3])
    return {"target": _score(bench, run, _adapted(bench, run, target), target)}


def forgetting(bench: Bench, run: Run) -> Figures:
    """Accuracy on the target, and on source images that nothing was trained on."""
    model, tests = _adapted(bench, run), (domain(bench.data, run.task[1], "test"), bench.source(run)[1])
    return {side: _score(bench, run, model, test) for side, test in zip(("target", "source"), tests, strict=True)}


def discrepancy(bench: Bench, run: Run) -> Figures:
    """The estimates of the paper's central claim."""
    models, target = (bench.source_model(run), _adapted(bench, run)), domain(bench.data, run.task[1]).images
    return discrepancies(*models, bench.source(run)[0], target, run.seed, Runtime.choose(bench.device))


def sequence(bench: Bench, run: Run) -> Figures:
    """The accuracy on every domain, before the first step and after each."""
    tests = [bench.source(run)[1], *(domain(bench.data, name, "test") for name in run.task[1:])]
    models = [bench.source_model(run), _first_step(bench, run)]
    for name in run.task[2:]:
        models.append(_step(bench, run, models[-1], name, run.recipe.remember))
    return {
        "accuracies": [[_score(bench, run, model, test) for test in tests] for model in models],
        "outcomes": [model.history[-1]["outcome"] for model in models[1:]],
    }


def last_step(model: dhd.Model, target: ImageSet, request: Request, runtime: Runtime) -> dhd.Model:
    """The weights that `dhd.adapt` gives a published method, without its verdict and drift, which take as long."""
    session = Session(model, request, runtime)
    session.settings = session.recipe.Settings.defaults(session.tuning).updated(request.changes)
    with session.seeded():
        session.start()
        prepared = session.embedder.prepare(target.subset(content_order(target)))
        (feed,), learner = session.feeds(prepared), session.learner(lambda seen: seen.logits.softmax(1), len(target))
        fit(learner, feed, runtime, "Adapting", observe=lambda: session.model.observe(prepared.as_trained_on()))
    return session.model


def drawn(source: LabelledImages, count: int, seed: int) -> LabelledImages:
    """`count` random images a class, or all of a smaller class. A larger draw holds every smaller one."""
    source = shuffled(source, seed)
    labels = torch.from_numpy(source.indices(source.classes))
    kept = first_of_each_class(labels, torch.full((len(source.classes),), count))
    return source.subset(kept.nonzero()[:, 0].tolist())


def _step(bench: Bench, run: Run, model: dhd.Model, name: str, remember: int) -> dhd.Model:
    options = {"method": run.recipe.method, "settings": run.settings, "seed": run.seed, **bench.runtime(run).keywords}
    return dhd.adapt(model, domain(bench.data, name).images, remember=remember, **options)


def _first_step(bench: Bench, run: Run) -> dhd.Model:
    """Remembering changes no weight, so the rows with and without it share this step."""
    assert run.recipe.remember in (0, REMEMBERED)
    key = fingerprint(bench, replace(run, recipe=replace(run.recipe, remember=0)))
    if key not in _last_first_step:
        _last_first_step.clear()
        _last_first_step[key] = _step(bench, run, bench.source_model(run), run.task[1], REMEMBERED)
    model = _last_first_step[key]
    memory = model.source.memory if run.recipe.remember else model.source.memory.of_source
    return replace(model, source=replace(model.source, memory=memory))


def _adapted(bench: Bench, run: Run, part: LabelledImages | None = None) -> dhd.Model:
    recipe, runtime, model = run.recipe, bench.runtime(run), bench.source_model(run)
    if recipe.method == UNADAPTED:
        return model
    target, replayed = (part or domain(bench.data, run.task[1])).images, []
    if recipe.method == DEFAULT:
        options = {"fine_tune": run.protocol.fine_tune, "witness": "none", "select": False, **runtime.keywords}
        return dhd.adapt(model, target, settings=run.settings, seed=run.seed, **options)
    if recipe.memory is not None:
        model, source = without_checks(model), bench.source(run)[0]
        replayed = [source if recipe.memory == WHOLE else drawn(source, int(recipe.memory), run.seed)]
    if recipe.head is not None:
        model = _with_source_head(model, bench.source(run)[0], HeadPlan((), *recipe.head), run.seed, runtime)
    return last_step(
        model, target, Request(recipe.method, run.settings, replayed, run.seed, run.protocol.fine_tune), runtime
    )


def _with_source_head(
    model: dhd.Model, source: LabelledImages, plan: HeadPlan, seed: int, runtime: Runtime
) -> dhd.Model:
    source = in_content_order(source)
    labels, embeddings = torch.from_numpy(source.indices(model.classes)), Embedder(model.encoder).embed(source.images)
    with seeded(seed, runtime.device):
        head, _ = fit_source_heads(model.network, embeddings, labels, plan, "the source", runtime)
    return replace(model, source=replace(model.source, source_head=head))


def _score(bench: Bench, run: Run, model: dhd.Model, data: LabelledImages) -> float:
    embedder = Embedder(model.encoder, cached=not run.protocol.fine_tune, precision=run.protocol.precision)
    predicted = model.observe([embedder.embed(data.images)]).predicted.numpy()
    return round(100 * float((predicted == data.indices(model.classes)).mean()), 2)
