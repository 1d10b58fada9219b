"""Prediction and evaluation, the same for a `Model` and for an ONNX file. Imports no torch."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dhd.data import Data, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.images.boxes import Box
from dhd.data.images.conversion import Conversion
from dhd.data.images.marks import marked
from dhd.data.images.scenes import scenes
from dhd.data.images.shots import shots
from dhd.drift.alarm import Drift, Watched, judge
from dhd.drift.looks import Clues
from dhd.drift.reference import Reference
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.model.prediction_rows import write_csv
from dhd.precision import AUTO, check_precision
from dhd.scores.metrics import Evaluation, evaluate_probabilities, with_sites
from dhd.scores.paired import pair


class Answers(NamedTuple):
    """Probabilities [n, classes], drift [n], from a calibrated model whether to review [n], and any clues."""

    probabilities: np.ndarray
    drift: np.ndarray
    review: np.ndarray | None = None
    clues: Clues | None = None

    def among(self, places: np.ndarray) -> "Answers":
        """Those of some of the images."""
        review = None if self.review is None else self.review[places]
        clues = self.clues and Clues(*(one[places] for one in self.clues))
        return Answers(self.probabilities[places], self.drift[places], review, clues)


@dataclass(frozen=True)
class Predictions:
    """One row for each of `images`, in the data's order.

    `probabilities` has a column for each of `classes`. `drift` goes from 0 to 1, and higher is less
    familiar; it is NaN from a model that knows no domain. `review` is true where a calibrated model does not answer,
    and is None for any other model. On Ray there are `errors`, each of which is empty unless its image is broken.
    Such a one has an empty label, and NaN for its numbers. Crops have `boxes`, each as (xmin, ymin, xmax, ymax).
    """

    images: list[str]
    classes: list[str]
    probabilities: np.ndarray
    drift: np.ndarray
    review: np.ndarray | None = None
    errors: list[str] | None = None
    boxes: list[Box | None] | None = None

    def __post_init__(self) -> None:
        finite = np.isfinite(self.probabilities).all(1) & (np.isfinite(self.drift) | np.isnan(self.drift).all())
        finite |= np.array(self.errors or False, bool)
        if not finite.all():
            name = self.images[finite.argmin()]
            raise DhdError(f"The model's outputs for {name} are not finite. Its weights are damaged, or overflow.")

    def __len__(self) -> int:
        return len(self.images)

    @property
    def labels(self) -> list[str]:
        """The name of each image's most probable class."""
        best = zip(self.probabilities.argmax(1), np.isnan(self.probabilities[:, 0]), strict=True)
        return ["" if broken else self.classes[index] for index, broken in best]

    @property
    def confidence(self) -> np.ndarray:
        """The probability of that class."""
        return self.probabilities.max(1)

    def to_csv(self, path: StrPath, *, probabilities: bool = False) -> None:
        """Write the columns image, label, confidence, drift, any review, error and box, and on request `p_<class>`."""
        write_csv(path, [self], probabilities)


class Classifier(ABC):
    """Anything that gives each image class probabilities and a drift. `origin` is any file that it was opened from."""

    classes: Sequence[str]
    learnt_from: Sequence[str] = ()
    origin = ""

    @property
    @abstractmethod
    def conversion(self) -> Conversion:
        """How 16-bit and transparent images become 8-bit RGB."""

    @property
    @abstractmethod
    def id(self) -> str:
        """What tells this model from any other."""

    @property
    @abstractmethod
    def drift_reference(self) -> dict[str, Any]:
        """What judging a set of images needs beside each image's outputs, as JSON values. Exports carry it."""

    def predict(self, data: Data, *, device: str = "auto", precision: str = AUTO) -> Predictions:
        """Classify every image of `data`. Labels, if it has any, are not read.

        `precision` is "auto", "fp32" for exact results, or "bf16".
        """
        images = open_images(data, self.conversion)
        return self._named(images, self._classify(images, device, check_precision(precision)))

    def _named(self, images: ImageSet, answers: Answers, errors: list[str] | None = None) -> Predictions:
        names = [images.name(index) for index in range(len(images))]
        boxes = [images.box(index) for index in range(len(images))] if images.has_boxes() else None
        return Predictions(names, list(self.classes), *answers[:3], errors, boxes)

    def evaluate(
        self,
        data: Data,
        *,
        against: "Classifier | None" = None,
        independent: bool = False,
        device: str = "auto",
        precision: str = AUTO,
    ) -> Evaluation:
        """Score the predictions on labelled `data`, whose classes are matched by name, perhaps `against` another's.

        The intervals count near copies as one, unless they are `independent`. `dhd.evaluate` also writes a report.
        """
        return self._evaluate(data, against, independent, device, precision)[0]

    def _evaluate(
        self, data: Data, against: "Classifier | None", independent: bool, device: str, precision: str,
        sites: Mapping[str, np.ndarray] = {},
    ) -> tuple[Evaluation, ImageSet]:  # fmt: skip
        """The scores, also of the images at each of the `sites`' places, and the images behind them."""
        data = list(data) if isinstance(data, Iterator) else data
        labelled = open_labelled(data, self.conversion)
        truth = labelled.indices(self.classes)
        sides: list[tuple[Classifier, LabelledImages, list[str]]] = [(self, labelled, [])]
        if against is not None:
            lacking = self._classes_lacked_by(against)
            theirs = labelled if against.conversion == self.conversion else open_labelled(data, against.conversion)
            sides.append((against, theirs, lacking))
        scorers = [model._scorer(seen, lacked, device, precision) for model, seen, lacked in sides]
        taught = np.any([model._taught_by(seen.images) for model, seen, _ in sides], axis=0)
        groups = None if independent else scenes(labelled.images, truth)

        def scores(among: np.ndarray) -> Evaluation:
            own, *other = (scorer(groups, among) for scorer in scorers)
            return replace(own, against=pair(own, *other)) if other else own

        return with_sites(scores, taught, sites), labelled.images

    def _taught_by(self, images: ImageSet) -> np.ndarray:
        """Whether each image's label has taught it. If any has, a warning says that a score on them all is too high."""
        taught, name = marked(images, self.learnt_from), self.origin or "the model"
        flatters = "so a score on them all is no accuracy on new images."
        if taught.any():
            warnings.warn(f"{images.origin}: {taught.sum()} of its images have taught {name}, {flatters}", stacklevel=1)
        if (found := self._unmarked_source(images)) is not None:
            warnings.warn(
                f"{images.origin}: {name} was trained on {found!r}, {flatters} Its file cannot tell on how many more.",
                stacklevel=1,
            )
        return taught

    def _unmarked_source(self, images: ImageSet) -> str | None:
        """The name of an image that it was trained on and has no mark of, if it knows one."""
        return None

    def _classes_lacked_by(self, other: "Classifier") -> list[str]:
        if not isinstance(other, Classifier):
            raise DhdError(f"against is a Model, not {type(other).__name__}. Open a file with dhd.load.")
        name, known = other.origin or "The other model", set(other.classes)
        lacking = [one for one in self.classes if one not in known]
        if len(lacking) == len(self.classes):
            raise DhdError(f"{name} shares no class with the first. Classes are matched by name.")
        if lacking:
            warnings.warn(
                f"{name} lacks {len(lacking)} class(es), such as {lacking[0]!r}, so it is wrong on those.", stacklevel=4
            )
        return lacking

    def _scorer(
        self, labelled: LabelledImages, lacking: list[str], device: str, precision: str
    ) -> Callable[..., Evaluation]:
        """The classes that it is `lacking` get no probability."""
        classes, probabilities = (
            [*self.classes, *lacking],
            self.predict(labelled.images, device=device, precision=precision).probabilities,
        )
        if lacking:
            probabilities = np.pad(probabilities, [(0, 0), (0, len(lacking))])
        return partial(evaluate_probabilities, probabilities, labelled.indices(classes), classes, labelled.images.name)

    def drift(
        self,
        data: Data,
        *,
        top: int = 10,
        false_alarms: float | None = None,
        device: str = "auto",
        precision: str = AUTO,
    ) -> Drift:
        """Judge whether `data` as a whole comes from a new domain, and name its `top` least familiar images.

        `false_alarms` is the share of familiar sets that may raise the alarm at most, which is 0.01 unless given.
        """
        return self._drift(data, top, false_alarms, device, precision)[0]

    def _drift(
        self, data: Data, top: int, false_alarms: float | None, device: str, precision: str = AUTO
    ) -> tuple[Drift, Predictions]:
        """The verdict, and the predictions behind it."""
        judged = self._judging(top, false_alarms)
        images = open_images(data, self.conversion)
        return judged(images, self._classify(images, device, check_precision(precision), clues=True))

    def _judging(
        self, top: int, false_alarms: float | None
    ) -> Callable[[ImageSet, Answers], tuple[Drift, Predictions]]:
        """Refuses what can be refused before the work, and returns what makes the same of some images' answers."""
        check_range("top", top, 0)
        if false_alarms is not None:
            check_range("false_alarms", false_alarms, 1e-9, 0.5)
        if not (stored := self.drift_reference)["images"]:
            raise DhdError(
                "This model has seen too few images, so none is familiar to it and drift cannot be measured. "
                "Adapt it first, or attach it with --source."
            )
        reference = Reference.parse(stored, len(self.classes))

        def judged(images: ImageSet, answers: Answers) -> tuple[Drift, Predictions]:
            seen = self._named(images, answers)
            watched = Watched(
                seen.images, self.classes, seen.drift, seen.probabilities.argmax(1), answers.clues, shots(images)
            )
            return judge(watched, reference, top, false_alarms), seen

        return judged

    @property
    def _reviews(self) -> bool:
        """Whether its answers have `review`."""
        return False

    def _portable(self) -> "Classifier":
        """What a machine with other devices unpickles as this one."""
        return self

    def _answering(
        self, device: str, precision: str, count: int, clues: bool = False, cached: bool = True
    ) -> Callable[[ImageSet], Answers]:
        """`_classify` for each part of a set of `count` images. What all parts need is made ready once."""
        return partial(self._classify, device=device, precision=precision, clues=clues)

    @abstractmethod
    def _classify(self, images: ImageSet, device: str, precision: str, clues: bool = False) -> Answers:
        """What it says of each image. Its `clues` may be left out unless they are asked for."""
