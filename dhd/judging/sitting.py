"""One sitting of labelling: which image to ask for next, what the answers so far show, and when to stop."""

import math
import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from dhd.errors import DhdError
from dhd.judging.label_referee import LabelReferee
from dhd.judging.summary import further_labels, ruling
from dhd.judging.verdict import Ruling
from dhd.labelling.drawing import label_weights, worth
from dhd.labelling.hearing import Hearing
from dhd.opinion.correcting import Labels
from dhd.scores.promises import trials_needed
from dhd.scores.weighted import WATCHED, interval

FEWEST_LABELS = 10
# Without a goal, an interval that is no wider than this is narrow enough.
_NARROW = 0.2
# The fewest check images prove a promise only if every one is answered, and rightly. So more are asked for.
_FEWEST_CHECKS, _ROOM = 20, 3


class Answer(NamedTuple):
    """A class's index as the `label`, or words such as "none of these".

    The `weight` is one over the image's relative chance when it was drawn, or NaN if that is not known.
    A `check` image was drawn evenly, and neither teaches nor scores.
    """

    label: int | str
    weight: float = math.nan
    check: bool = False


class Standing(NamedTuple):
    """What so many `labels` show. Under ten of them there is no `accuracy` or `interval`."""

    labels: int
    accuracy: float | None
    interval: tuple[float, float] | None
    decision: Ruling | Literal["enough"]
    labels_needed: int | None
    checks_needed: int


def checks_for(error: float, confidence: float, hearing: Hearing, origin: str) -> int:
    """How many check images to ask for. The number is fixed beforehand, as a promise assumes."""
    fewest = max(_FEWEST_CHECKS, trials_needed(error, 1 - confidence) or 100_000)
    if (spare := len(hearing.copies.unique()) // 2) < fewest:
        raise DhdError(
            f"{origin}: can spare {spare:,} check images, half of those that are no near copies. To promise an error "
            f"of at most {100 * error:g}% takes at least {fewest:,}. Promise less, or leave out --error."
        )
    return min(spare, _ROOM * fewest)


class Sitting:
    """Images are known by their places in the probe of the `hearing`, whose own labels are the first `answers`.

    It asks for `checks` check images after the first ten labels. The `stale` images have taught the model already.
    An opinion on wide embeddings takes longer than a person will wait, so the chances are `behind` by the last answer.
    """

    def __init__(
        self, hearing: Hearing, *, goal: float | None = None, checks: int = 0, seed: int = 0,
        answers: Mapping[int, Answer] | None = None, stale: Collection[int] = (), behind: int = 1,
    ) -> None:  # fmt: skip
        self.hearing, self.goal, self.checks, self.seed, self.behind = hearing, goal, checks, seed, behind
        places, labels = hearing.labels.places.tolist(), hearing.labels.indices.tolist()
        earlier = map(Answer, labels, label_weights(hearing).tolist()) if places else ()
        self.answers: dict[int, Answer] = {**dict(zip(places, earlier, strict=True)), **(answers or {})}
        self._stale, self._groups = set(stale), hearing.copies.numpy()
        self._asked: dict[int, Answer] = {}
        self._last: tuple[dict[int, Answer] | None, np.ndarray] = None, np.zeros(0)
        self._working = threading.Lock()

    def ask(self) -> int | None:
        """The next image, which depends on the seed and the answers alone. None if there is none left."""
        labels, closed = self._labels(self.answers), [*self.answers, *self._stale]
        # Check images are set aside before any other is drawn, or the doubtful ones would be missing among them.
        order = np.random.default_rng(self.seed).permutation(len(self._groups))
        order = order[~np.isin(self._groups[order], self._groups[closed])]
        firsts = np.sort(np.unique(self._groups[order], return_index=True)[1])
        checks = order[firsts[: self._checks_needed(self.answers)]].tolist()
        if checks and (len(labels.places) >= FEWEST_LABELS or len(checks) == len(firsts)):
            place, blank = checks[0], Answer("", 1.0, True)
        elif len(firsts):
            values = self._worth(len(self.answers)) * ~np.isin(self._groups, self._groups[[*closed, *checks]])
            # The winner of this race has those chances, and mostly stays when an earlier answer is changed.
            times = np.random.default_rng([self.seed, 1, len(self.answers)]).exponential(size=len(values))
            place = int((values / times).argmax())
            blank = Answer("", float(f"{values[values > 0].mean() / values[place]:.4g}"))
        else:
            return None
        self._asked[place] = blank
        return place

    def prepare(self) -> None:
        """Do the slow part of the `ask` that follows the next answer. It may run on another thread."""
        self._worth(len(self.answers) + 1)

    def would_be(self, place: int, label: int | str) -> Answer:
        """The answer for an image that was asked for or answered. Raises `KeyError` for any other."""
        return (self.answers.get(place) or self._asked[place])._replace(label=label)

    def answer(self, place: int, label: int | str) -> None:
        """Give that answer. One that is changed keeps its weight."""
        self.answers[place] = self.would_be(place, label)

    def standing(self) -> Standing:
        """It takes about twenty times as long as `prepare`, and may run on another thread too."""
        answers = self.answers.copy()
        heard, checks = self._heard(answers), self._checks_needed(answers)
        weights = label_weights(heard)
        if (count := int(np.count_nonzero(weights))) < FEWEST_LABELS:
            return Standing(count, None, None, "label more", FEWEST_LABELS - count, checks)
        referee = LabelReferee(heard, weights, heard.unlabelled.cross_fitted(heard.labels))
        accuracy, effective = referee.opinion_accuracy, referee.effective_labels
        low, high = span = interval(accuracy, effective, WATCHED)
        if self.goal is not None:
            return Standing(
                count, accuracy, span, *ruling(accuracy, span, self.goal, count, effective, WATCHED), checks
            )
        if high - low <= _NARROW:
            return Standing(count, accuracy, span, "enough", None, checks)
        more = further_labels(count, ((high - low) / _NARROW) ** 2)
        return Standing(count, accuracy, span, "label more", more, checks)

    def withheld(self) -> list[int]:
        """The check images and their near copies, which the model must not see even without their labels."""
        checks = self._groups[[place for place, one in self.answers.items() if one.check]]
        teaching = self._labels(self.answers).places.numpy()
        return np.setdiff1d(np.flatnonzero(np.isin(self._groups, checks)), teaching).tolist()

    def _worth(self, count: int) -> np.ndarray:
        """For the draw that follows so many answers."""
        answers = dict(list(self.answers.copy().items())[: max(0, count - self.behind)])
        with self._working:
            if self._last[0] != answers:
                self._last = answers, worth(self.hearing, self._labels(answers))
            return self._last[1]

    def _checks_needed(self, answers: dict[int, Answer]) -> int:
        return max(0, self.checks - sum(one.check and isinstance(one.label, int) for one in answers.values()))

    def _labels(self, answers: dict[int, Answer]) -> Labels:
        pairs = sorted((at, one.label) for at, one in answers.items() if isinstance(one.label, int) and not one.check)
        places, indices = torch.tensor(pairs).long().reshape(-1, 2).T
        return Labels(places, indices, len(self.hearing.given.classes))

    def _heard(self, answers: dict[int, Answer]) -> Hearing:
        """The hearing with these labels. They do not end its probe, so their places and the first opinion are set."""
        labels = self._labels(answers)
        places = labels.places.tolist()
        weights = torch.tensor([answers[place].weight for place in places], dtype=torch.double)
        given = replace(
            self.hearing.given, labels=labels.indices, rounds=0 * labels.indices, weights=weights, scenes=None
        )
        heard = replace(self.hearing, given=given, stale=torch.tensor([at in self._stale for at in places]).bool())
        vars(heard).update(unlabelled=self.hearing.unlabelled, labels=labels)
        return heard
