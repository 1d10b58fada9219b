"""Which runs each table and figure is made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

from benchmarks.reproduction import published
from benchmarks.reproduction.domains import DIGIT_TASKS, OFFICE_31_TASKS, OFFICE_HOME_TASKS, Task

Figure = Literal["accuracy", "forgetting", "discrepancy"]

UNADAPTED, UNLIMITED = "unadapted", "unlimited"
MEMORIES = (8, 16, 32, 64, 128, UNLIMITED)
GAMMAS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
HEAD_RATES, HEAD_EPOCHS = (1e-4, 4e-4, 1e-3, 2e-3), (1, 3, 5, 7)


@dataclass(frozen=True)
class Recipe:
    """One row. `memory` images a class replace the model's own, and `head` is a source head's rate and epochs."""

    method: str = "double-head-paper"
    settings: Mapping[str, float | bool] = field(default_factory=dict)
    memory: int | str | None = None
    head: tuple[float, int] | None = None


@dataclass(frozen=True)
class Run:
    """One measurement. For the forgetting, a fifth of the source is held out and scored in place of the target."""

    recipe: Recipe
    task: Task
    seed: int
    figure: Figure

    @property
    def name(self) -> str:
        """A file name, which is the same in every study that needs this run."""
        recipe = self.recipe
        changes = {**recipe.settings, "memory": recipe.memory, "head": recipe.head and "{}x{}".format(*recipe.head)}
        parts = [*self.task, recipe.method, *(f"{key}={value}" for key, value in changes.items() if value is not None)]
        return "_".join([*parts, self.figure, str(self.seed)]).replace(" ", "-")


@dataclass(frozen=True)
class Study:
    """Rows by tasks. `published` has the paper's figures for some of the rows."""

    title: str
    rows: Mapping[str, Recipe]
    tasks: Sequence[Task]
    figure: Figure = "accuracy"
    published: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def run(self, row: str, task: Task, seed: int) -> Run:
        """One seed of one cell."""
        return Run(self.rows[row], task, seed, self.figure)

    def runs(self, seeds: int) -> Iterator[Run]:
        """All of them."""
        return (self.run(*cell) for cell in product(self.rows, self.tasks, range(seeds)))


_NO_SOURCE_HEAD = {"Double head, γ = 0": Recipe(settings={"gamma": 0.0})}
_COMPARED = {
    **{title: Recipe(title.lower()) for title in ("NLL-OT", "NLL-KL", "HD-SHOT", "SD-SHOT", "DINE")},
    "Double head": Recipe(),
}
_PHOTO_ROWS = {
    "Unadapted": Recipe(UNADAPTED),
    **_COMPARED,
    "Double head + KD": Recipe("double-head-kd"),
    "Double head + SL": Recipe("double-head-sl"),
    "i.i.d-adv": Recipe("mdd", memory=UNLIMITED),
    "Replay alone": Recipe("replay"),
    **_NO_SOURCE_HEAD,
    "Double head as printed, β = 1": Recipe(settings={"as_printed": True, "beta": 1.0, "gamma": 1.0}),
}
_DIGIT_ROWS = {
    "Unadapted": Recipe(UNADAPTED),
    "DANN, T1 only": Recipe("dann"),
    "CDAN, T1 only": Recipe("cdan"),
    "HRN-DANN": Recipe("hrn-dann"),
    "HRN-CDAN": Recipe("hrn-cdan"),
    "HRN-DANN, γ = 0": Recipe("hrn-dann", {"gamma": 0.0}),
    "Double head": Recipe(),
    **_NO_SOURCE_HEAD,
}
_MEMORY_ROWS = {str(count): Recipe(memory=count) for count in MEMORIES}
_GAMMA_ROWS = {f"{gamma:g}": Recipe(settings={"gamma": gamma}) for gamma in GAMMAS}
_HEAD_ROWS = {f"{rate:g} for {epochs}": Recipe(head=(rate, epochs)) for rate in HEAD_RATES for epochs in HEAD_EPOCHS}
_MOMENTS = {"before adapting": Recipe(UNADAPTED), "after": Recipe()}
_PHOTO_ABLATION = (("amazon", "webcam"), ("webcam", "amazon"))

_ABLATIONS = {
    "memory": Study("Images a class in the memory", _MEMORY_ROWS, _PHOTO_ABLATION),
    "gamma": Study("The source head's weight γ", _GAMMA_ROWS, _PHOTO_ABLATION),
    "source-head": Study("The source head's rate, for a number of epochs", _HEAD_ROWS, _PHOTO_ABLATION),
}
STUDIES = {
    "table-1": Study("Table 1: Office-31", _PHOTO_ROWS, OFFICE_31_TASKS, published=published.OFFICE_31_ACCURACY),
    "table-2": Study("Table 2: Office-31", _COMPARED, OFFICE_31_TASKS, "forgetting", published.OFFICE_31_FORGETTING),
    "table-3": Study("Table 3: Office-Home", _PHOTO_ROWS, OFFICE_HOME_TASKS, published=published.OFFICE_HOME_ACCURACY),
    "table-4": Study(
        "Table 4: Office-Home", _COMPARED, OFFICE_HOME_TASKS, "forgetting", published.OFFICE_HOME_FORGETTING
    ),
    "table-5": Study("Table 5: digits", _DIGIT_ROWS, DIGIT_TASKS, published=published.DIGIT_ACCURACY),
    **_ABLATIONS,
    # The paper's own ablations are on the digits, where a run costs some thirty times as much.
    **{f"{name}-digits": replace(study, tasks=DIGIT_TASKS) for name, study in _ABLATIONS.items()},
    "discrepancy": Study("The discrepancy", _MOMENTS, _PHOTO_ABLATION, "discrepancy"),
    "discrepancy-digits": Study("The discrepancy", _MOMENTS, (*DIGIT_TASKS, ("mnist", "mnist")), "discrepancy"),
}
