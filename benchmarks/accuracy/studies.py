"""Which runs each table is made of."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.accuracy.domains import PROFILES

DINO, RESNET, SMALL = "facebook/dinov2-small", "resnet50.a1_in1k", "small"
# The real pairs leave the backbone to dhd.
DEFAULT = "default"
DIGIT_TASKS = (("mnist", "usps"), ("usps", "mnist"), ("mnist", "mnistm"))
OFFICE_TASKS = (
    ("amazon", "webcam"),
    ("dslr", "webcam"),
    ("webcam", "dslr"),
    ("amazon", "dslr"),
    ("dslr", "amazon"),
    ("webcam", "amazon"),
)
PAIRS = {"solar": "mono poly", "waste": "bench web", "aerial": "ucmerced rsscn7", "signs": "german belgian"}
REAL_TASKS = tuple(
    (f"{pair}/{source}", f"{pair}/{target}")
    for pair, domains in PAIRS.items()
    for source, target in (domains.split(), domains.split()[::-1])
)
HUNDRED = "100 images"
NO_SHIFT, THIRTY, STRANGERS = "no shift", "30 images", "a fifth from no class"
TWO_CLASS_MODEL = "two classes at 98 to 2, two-class model"
TWO_SITES = "mixed with D, each with its own class mix"
FULL_SIZE = "a third of the classes, full size"
WRONG_MEMORY = "two classes swapped in the memory"

ABLATIONS: dict[str, dict[str, Any]] = {
    "the default": {},
    "no adversarial loss": {"settings": {"beta": 0}},
    "no source head": {"settings": {"gamma": 0}},
    "no information loss": {"settings": {"information": 0}},
    "no consistency": {"settings": {"consistency": 0}},
    "no vote": {"settings": {"vote": 0}},
    "no distillation": {"settings": {"distillation": 0}},
    "double-head-paper": {"method": "double-head-paper"},
}
HEADS = ("the default", "no adversarial loss")
SABOTAGES: dict[str, dict[str, float]] = {
    "a huge learning rate": {"lr": 0.1},
    "a huge adversarial weight": {"beta": 20, "vote": 0},
    "self-training with no anchor": {"threshold": 0, "consistency": 30, "vote": 0, "distillation": 0},
    WRONG_MEMORY: {"vote": 0, "distillation": 0},
}


@dataclass(frozen=True)
class Run:
    """One adaptation. `case` names an awkward target, a sabotage or a row of the ablation."""

    study: str
    backbone: str
    source: str
    target: str
    seed: int
    case: str = ""
    memory: int = 10
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """A file name."""
        parts = self.study, self.backbone.split("/")[-1], self.source, self.target, self.case, str(self.seed)
        return "_".join(parts).replace(" ", "-").replace("/", "-")


def runs(seed: int) -> Iterator[Run]:
    """Every run of one seed."""
    for backbone, tasks in ((DINO, OFFICE_TASKS), (RESNET, OFFICE_TASKS), (SMALL, DIGIT_TASKS)):
        for task in tasks:
            run = Run("accuracy", backbone, *task, seed)
            yield run
            if backbone != SMALL:
                yield replace(run, study="forgetting")
            if backbone != RESNET:
                yield replace(run, study="no-memory", memory=0)
            if backbone == DINO:
                yield replace(run, study="no-memory", memory=0, case="forgetting")
    for task in REAL_TASKS:
        yield Run("accuracy", DEFAULT, *task, seed)
        yield Run("own-domain", DEFAULT, task[0], task[0], seed)
        yield Run("small-target", DEFAULT, *task, seed, HUNDRED)
        yield from (Run("awkward", DEFAULT, *task, seed, case) for case in ("long tail", "a third of the classes"))
    yield from (Run("small-target", DINO, *task, seed, HUNDRED) for task in OFFICE_TASKS)
    yield from _heads(seed)
    yield Run("sequence", SMALL, "mnist", "mnistm", seed)
    yield from _awkward(seed)
    for task in (SMALL, "mnist", "usps"), (DINO, "amazon", "webcam"), (DINO, "dslr", "webcam"):
        for case, settings in SABOTAGES.items():
            # The last step is returned, so the verdict has to judge the damage and cannot just undo it.
            yield Run("sabotage", *task, seed, case, options={"settings": settings, "steps": 200, "select": False})
    for case, options in ABLATIONS.items():
        options = {**options, "select": False}
        if case != "no vote":
            yield Run("ablation", SMALL, "mnist", "mnistm", seed, case, options={**options, "steps": 600})
        for task in ("amazon", "webcam"), ("webcam", "amazon"):
            yield Run("ablation", DINO, *task, seed, case, options=options)


def _heads(seed: int) -> Iterator[Run]:
    for case in HEADS:
        options = {**ABLATIONS[case], "select": False}
        yield from (Run("heads", DEFAULT, *task, seed, case, options=options) for task in REAL_TASKS)
        yield from (Run("heads", SMALL, *task, seed, case, options=options) for task in REAL_TASKS[-2:])
        yield Run("heads", SMALL, "mnist", "mnistm", seed, case, options={**options, "steps": 600})


def _awkward(seed: int) -> Iterator[Run]:
    for case in (*PROFILES, THIRTY, STRANGERS):
        yield Run("awkward", DINO, "amazon", "webcam", seed, case)
        yield Run("awkward", DINO, "dslr", "amazon", seed, case)
    yield Run("awkward", DINO, "amazon", "webcam", seed, TWO_SITES)
    yield Run("awkward", DINO, "amazon", "amazon", seed, NO_SHIFT)
    yield Run("awkward", DINO, "webcam", "amazon", seed, TWO_CLASS_MODEL)
    for case in ("a third of the classes", "one class", THIRTY, STRANGERS):
        yield Run("awkward", SMALL, "mnist", "usps", seed, case)
    for case in ("long tail", "two classes at 98 to 2", TWO_CLASS_MODEL, FULL_SIZE):
        yield Run("awkward", SMALL, "mnist", "mnistm", seed, case)
    yield Run("awkward", SMALL, "usps", "usps", seed, NO_SHIFT)
