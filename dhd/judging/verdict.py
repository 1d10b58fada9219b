"""What an adaptation says about itself."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from dhd.scores.metrics import Evaluation

Value = TypeVar("Value")
Outcome = Literal["helped", "unsure", "kept the original"]
Ruling = Literal["ship", "do not ship", "label more"]


@dataclass(frozen=True)
class Change(Generic[Value]):
    """One measurement of the model that went in, and of the model that came out."""

    before: Value
    after: Value


@dataclass(frozen=True)
class Finding:
    """What one rule found: the `score` that crossed its threshold, and the `details` that its sentence needs."""

    name: str
    score: float
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Suspect:
    """An `image` whose `label` the other labels and the model contradict, and the class that is `likely` instead."""

    image: str
    label: str
    likely: str


@dataclass(frozen=True)
class Alternative:
    """What `adapt` would give on that `backbone`. `before` is this run's result, and `after` that one's.

    The `accuracy` is on new images, and the `milliseconds` are for one image in torch, on the device of the run.
    """

    backbone: str
    accuracy: Change[float]
    milliseconds: Change[float]


@dataclass(frozen=True)
class Measured:
    """What the labels that a run learnt from say of it. None of them scores a model that it trained.

    It assumes that the labels are right, and that their images come from `suggest` for the same model and target or
    are picked at random.

    Attributes:
        labels: How many scored it. Those that had taught the original do not.
        accuracy: On the target, with each label weighted by the images that it stands for.
        effective_labels: How many evenly drawn labels would say as much.
        recall: Each class's, or None for one without a label.
        labels_to_halve: About how many more would halve the interval.
        suspects: The labels that look wrong, worst first. They were kept.
        shortfall: How much lower the accuracy seems on images that the network has not seen, if it knows less than
            its witness.
        alternative: The witness's backbone, if it would do clearly better on those.
        watched: Whether any come from a file of `label`. Its user may stop at will, so the interval is wider.
    """

    labels: int
    accuracy: Change[float]
    effective_labels: float
    recall: Change[dict[str, float | None]]
    labels_to_halve: int
    suspects: tuple[Suspect, ...]
    shortfall: float = 0.0
    alternative: Alternative | None = None
    watched: bool = False


@dataclass(frozen=True)
class Verdict:
    """Whether adapting helped, why, and the evidence. Shares and accuracies go from 0 to 1.

    Attributes:
        outcome: "helped", "unsure" or "kept the original".
        reason: One sentence.
        step: The step whose weights were returned, or 0 for the original's.
        images: How many target images the evidence comes from.
        changed: The share of them whose predicted class changed.
        class_shares: The share predicted as each class.
        drift: Their mean drift, which is about 0.5 for familiar images.
        source_accuracy: On the `check_images` source images that nothing trains on. None without any.
        estimated_accuracy: None, like `estimate_error`. Accuracy cannot be told without labels.
        labelled: True scores, if labelled images were given. They decide nothing.
        findings: What the rules found, as data. The first decided the outcome.
        measured: What labels say, if the run learnt from some. It is None otherwise, like the next.
        accuracy_interval: The 90% interval of that accuracy, as (low, high).
        decision: "ship", "do not ship" or "label more", if a `goal` was given.
        labels_needed: With "label more", about how many.
    """

    outcome: Outcome
    reason: str
    step: int
    images: int
    changed: float
    class_shares: Change[dict[str, float]]
    drift: Change[float]
    source_accuracy: Change[float] | None
    check_images: int
    estimated_accuracy: None = None
    estimate_error: None = None
    labelled: Change[Evaluation] | None = None
    findings: tuple[Finding, ...] = ()
    measured: Measured | None = None
    accuracy_interval: Change[tuple[float, float]] | None = None
    goal: float | None = None
    decision: Ruling | None = None
    labels_needed: int | None = None
