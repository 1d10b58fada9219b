"""From the first label to a decision, in one sitting."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from dhd.data import Data, Files, ImageSet, LabelledImages, open_images
from dhd.data.batches.samples import content_order
from dhd.data.images.image_set import Joined
from dhd.data.sets.claims import check_paths, locked
from dhd.data.sets.several import as_one, reading_flags
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.judging.sitting import Answer, Sitting, checks_for
from dhd.judging.summary import check_goal
from dhd.labelling.deciding import Promises
from dhd.labelling.given import GivenLabels, open_given
from dhd.labelling.hearing import hear, probe_size
from dhd.labelling.label_file import LabelFile
from dhd.labelling.overlap import has_taught
from dhd.labelling.shares import Shares
from dhd.labelling.whole import Whole
from dhd.model.model import Model, check_model
from dhd.report.pages.serving import Desk, listen
from dhd.report.words.rule import rule_sentences
from dhd.report.words.scores import Decision
from dhd.report.words.verdict import Names, decide
from dhd.workflows.adapt import adapt
from dhd.workflows.calibrate import calibrate


def label(
    model: Model,
    target: Data | Sequence[Data],
    labels: StrPath | Files,
    *,
    out: StrPath | None = None,
    goal: float | None = None,
    error: float | None = None,
    port: int = 0,
    new_classes: bool = False,
    shares: Shares | None = None,
    witness: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> Model:
    """Serve a page that asks for labels until you finish there, and return the model that `adapt` makes with them.

    Its link goes to standard error. Each image is chosen from the answers so far, and the page says when to stop.

    Args:
        model: It is not changed.
        target: Images of the new domain, whose labels are never read. Of a large one, a random 3,000 are considered.
        labels: A CSV file that gets each answer at once. The sitting goes on from any labels that it has.
        out: A `.dhd` file to save the result in.
        goal: The accuracy that is needed, on which the page and the verdict then give a decision.
        error: Also ask for check images, and `calibrate` on them for this error rate. If they do not prove it, a
            warning says what they do prove, and the result makes no such promise.
        port: On 127.0.0.1. The default is any free one.
        new_classes: Whether the file may have classes that the model lacks.
        shares: As in `adapt`.
        witness: The same.
        seed: Of the draws, and of `adapt`.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    # Open. Every check that can refuse comes before the first label.
    check_model(model, "label")
    check_goal(goal)
    promises = Promises.beside(None, model.classes, error, {}, None)
    check_range("port", port, 0, 65535)
    check_range("seed", seed, 0)
    files = labels if isinstance(labels, Files) else Files(labels)
    path = Path(files.path).expanduser()
    check_paths(model=model, data=[target], new_model=out, files=[path])
    with locked(path), listen(port) as listener:
        images = open_images(as_one(target, model.conversion), model.conversion)
        file = LabelFile(files, images)
        given = open_given([files] if file.rows else [], images, model.classes, new_classes)
        given = Whole(images, len(given.classes)).weighed(given)

        # Hear the target once.
        probe, hearing = hear(model, images, _unheard(images, file, given), shares, witness, device, precision)
        checks = 0 if error is None else checks_for(error, promises.confidence, hearing, images.origin)
        stale = has_taught(probe, model).nonzero()[0].tolist()
        sitting = Sitting(
            hearing, goal=goal, checks=checks, seed=seed, answers=_answers(probe, file, given), stale=stale
        )
        known = set(map(images.digest, range(len(images))))
        shown = {place for place in range(len(probe)) if probe.digest(place) in known}
        file.begin([*given.classes, *map(probe.name, shown)])

        def finish() -> tuple[Model, Decision]:
            taught = any(isinstance(one.label, int) and not one.check for one in sitting.answers.values())
            result = adapt(
                model, _without_checks(images, probe, sitting), learn_from=[files] if taught else None, goal=goal,
                new_classes=new_classes and taught, shares=shares, witness=witness, seed=seed, device=device,
                precision=precision,
            )  # fmt: skip
            assert result.verdict is not None
            kept = {**reading_flags(target), "new_classes": new_classes, "witness": witness, "goal": goal}
            names = Names(model.origin or "M.dhd", (images.origin,), str(out or "N.dhd"), (str(path),), options=kept)
            words, promise = decide(result.verdict, names), list[str]()
            if error is not None:
                result, promise = _promising(result, probe, sitting, path, error, device, precision)
            if out is not None:
                result.save(out)
            step = "\n".join([words.step, *promise, *[f"Saved {out}."] * (out is not None)])
            return result, Decision(words.headline, words.tone, step)

        return Desk(sitting, probe, shown, file).serve(listener, finish)


def _unheard(images: ImageSet, file: LabelFile, given: GivenLabels) -> GivenLabels:
    """The file's images that the probe would lack, without labels. Answers then do not change the hearing."""
    first = set(map(images.digest, content_order(images)[: probe_size(len(given.classes))]))
    rows = {file.images.digest(at): at for at, row in enumerate(file.rows) if not row.teaches}
    teaching = [at for at in range(len(given.images)) if given.images.digest(at) not in first]
    parts = given.images.subset(teaching), file.images.subset(at for digest, at in rows.items() if digest not in first)
    return GivenLabels(Joined([*parts]), given.labels[:0], given.rounds[:0], given.classes, given.new_classes)


def _answers(probe: ImageSet, file: LabelFile, given: GivenLabels) -> dict[int, Answer]:
    places, answers = {probe.digest(place): place for place in range(len(probe))}, {}
    indices = LabelledImages(file.images, [row.label or given.classes[0] for row in file.rows]).indices(given.classes)
    assert given.weights is not None
    weights = {given.images.digest(at): weight for at, weight in enumerate(given.weights.tolist())}
    for at, row in enumerate(file.rows):
        if (place := places.get(digest := file.images.digest(at))) is not None and (row.label or place not in answers):
            weight = 0 if weights.get(digest) == 0 else row.weight
            answers[place] = Answer(row.note or int(indices[at]), weight, row.check)
    return answers


def _without_checks(images: ImageSet, probe: ImageSet, sitting: Sitting) -> ImageSet:
    """Beyond the probe their near copies are not known, so those images go too."""
    if not (withheld := sitting.withheld()):
        return images
    kept = set(map(probe.digest, range(len(probe)))) - set(map(probe.digest, withheld))
    return images.subset(index for index in range(len(images)) if images.digest(index) in kept)


def _promising(
    model: Model, probe: ImageSet, sitting: Sitting, path: Path, error: float, device: str, precision: str
) -> tuple[Model, list[str]]:
    """The calibrated model and its promise, or else the same one and why it makes none."""
    checks = {place: one.label for place, one in sitting.answers.items() if one.check and isinstance(one.label, int)}
    images, classes = probe.subset(checks), sitting.hearing.given.classes
    images.origin = f"The check images of {path}"
    try:
        if not checks:
            raise DhdError("No check image has a label.")
        labelled = LabelledImages(images, [classes[index] for index in checks.values()])
        calibrated = calibrate(model, labelled, error=error, device=device, precision=precision)
    except DhdError as refusal:
        message = f"The model is not calibrated for an error of {100 * error:g}%, and does not promise it. {refusal}"
        warnings.warn(message, stacklevel=1)
        return model, [message]
    assert calibrated.calibration is not None
    calibrated.verdict = model.verdict
    return calibrated, list(rule_sentences(asdict(calibrated.calibration)))
