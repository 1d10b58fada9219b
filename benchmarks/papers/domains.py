"""The papers' data sets, of which a data folder may hold any."""

from functools import cache
from itertools import permutations
from pathlib import Path

from dhd.data import LabelledImages, open_labelled

Task = tuple[str, ...]
"""A source, and each target in turn."""

DIGITS = {"mnist": "MNIST", "mnistm": "MNIST-M", "usps": "USPS", "svhn": "SVHN"}
OFFICE_31 = {"amazon": "A", "dslr": "D", "webcam": "W"}
OFFICE_HOME = {"Art": "Ar", "Clipart": "Cl", "Product": "Pr", "Real World": "Re"}

DIGIT_TASKS: tuple[Task, ...] = (("mnist", "mnistm"), ("mnist", "usps"), ("mnist", "svhn"))
OFFICE_31_TASKS: tuple[Task, ...] = (
    *(("amazon", "webcam"), ("dslr", "webcam"), ("webcam", "dslr")),
    *(("amazon", "dslr"), ("dslr", "amazon"), ("webcam", "amazon")),
)
OFFICE_HOME_TASKS: tuple[Task, ...] = tuple(permutations(OFFICE_HOME, 2))


def place(folder: Path, name: str, split: str = "train") -> Path:
    """Where a domain is. Only the digits have splits."""
    if name in DIGITS:
        return folder / "digits" / f"{name}_{split}.npz"
    return folder / ("office31" if name in OFFICE_31 else "office_home") / name


def places(folder: Path, task: Task) -> set[Path]:
    """All that a task reads."""
    return {place(folder, name, split) for name in task for split in ("train", "test")}


def domain(folder: Path, name: str, split: str = "train") -> LabelledImages:
    """Its images, opened once, so that no file is hashed twice."""
    return _opened(place(folder, name, split))


def title(task: Task) -> str:
    """As the paper's tables name it."""
    return "→".join((DIGITS | OFFICE_31 | OFFICE_HOME)[name] for name in task)


_opened = cache(open_labelled)
