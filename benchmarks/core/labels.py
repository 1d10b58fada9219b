"""What a few labels are worth, by the product's own steps with the opinion in place of its network."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from benchmarks.core.opinions import embeddings, seen_as, witnesses
from benchmarks.core.tasks import SHAPES, Task, dino, labels_of, scores, shaped
from dhd.data import ImageSet
from dhd.judging.label_referee import LabelReferee
from dhd.judging.referee import Referee
from dhd.judging.rules import WITH_LABELS, judge
from dhd.judging.sitting import Sitting
from dhd.judging.summary import decided, outcome, summarise
from dhd.judging.verdict import Change
from dhd.labelling.drawing import draw, worth
from dhd.labelling.given import GivenLabels
from dhd.labelling.hearing import Hearing
from dhd.model.backbones.pooled import PATCH_WEIGHTS
from dhd.opinion.correcting import Labels
from dhd.opinion.witness import Witness
from dhd.scores.outputs import Outputs

BUDGETS, GOALS, DRAWS = (10, 20, 50), (0.7, 0.8, 0.9, 0.95), 5
_MOST_IN_A_SITTING, _LOOK_EVERY = 80, 5


class Target:
    """The `rows` of a task's target, as the witnesses of a `start` see them."""

    def __init__(self, data: Path, task: Task, whole: list[Witness], rows: np.ndarray) -> None:
        labelled = task.open(data, task.target)
        self.images: ImageSet = labelled.images.subset(rows)
        self.truth, self.classes = labels_of(labelled)[rows], labelled.classes
        self.witnesses = [seen_as(one, rows) for one in whole]
        self.tokens = embeddings(data, task, task.target, dino())[rows, :384].numpy()
        self.hearing = self.heard([])[0]

    def heard(self, picked: list[int]) -> tuple[Hearing, Tensor]:
        """With the labels of the `picked` images, and the order that puts those last."""
        order, truth = torch.tensor([*self.others(picked), *picked]).long(), self.truth[picked]
        given = GivenLabels(self.images.subset(picked), truth, 0 * truth, self.classes, [])
        return Hearing([seen_as(one, order) for one in self.witnesses], None, given, truth < 0), order

    def others(self, picked: list[int]) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.truth)), picked)

    def suggested(self, count: int, seed: int) -> list[int]:
        return draw(self.hearing.opinion.company, worth(self.hearing, self.hearing.labels), count, seed)

    def answers(self, picked: list[int]) -> Tensor:
        labels = Labels(torch.tensor(picked), self.truth[picked], len(self.classes))
        return self.hearing.unlabelled.given(labels).probabilities.argmax(1)

    def accuracy(self, answers: Tensor, picked: list[int]) -> float:
        return round(scores(answers[self.others(picked)], self.truth[self.others(picked)])[0], 1)

    def judged(self, picked: list[int]) -> dict[str, Any]:
        """What `adapt` would return and say."""
        hearing, order = self.heard(picked)
        before, after = (Outputs(x, x, x) for x in (hearing.witnesses[0].scores, hearing.opinion.probabilities))
        referee = Referee(hearing, before, taught=True)
        seen = LabelReferee.of(hearing, hearing).examine_both(Change(referee.original, referee.examine(1, after)))
        findings = judge(seen.after.evidence, WITH_LABELS)
        seen = replace(seen, after=seen.before) if outcome(findings, True) == "kept the original" else seen
        verdict = summarise(outcome(findings, True), "", findings, seen, Change(0.0, 0.0))
        before, after = (self.accuracy(one.outputs.predicted[order.argsort()], picked) for one in vars(seen).values())
        return {
            **{"before": before, "after": after, "interval": np.round(verdict.accuracy_interval.after, 3).tolist()},
            **{"outcome": verdict.outcome, "suspects": len(verdict.measured.suspects)},
            "shipped": [goal for goal in GOALS if decided(verdict, goal).decision == "ship"],
        }

    def regression(self, picked: list[int]) -> float:
        """scikit-learn's, on DINOv2's class token and those labels alone."""
        fitted = LogisticRegression(max_iter=300).fit(self.tokens[picked], self.truth[picked].numpy())
        return self.accuracy(torch.from_numpy(fitted.predict(self.tokens)), picked)

    def sitting(self, goal: float, seed: int) -> dict[str, Any]:
        """A user who watches `dhd label`, and stops as soon as it decides."""
        sitting, picked = Sitting(self.hearing, goal=goal, seed=seed), []
        while len(picked) < _MOST_IN_A_SITTING:
            for _ in range(_LOOK_EVERY):
                picked.append(place := sitting.ask())
                sitting.answer(place, int(self.truth[place]))
            if (standing := sitting.standing()).decision != "label more":
                break
        found = {"labels": len(picked), "after": self.accuracy(self.answers(picked), picked), "goal": goal}
        return found | {"interval": np.round(standing.interval, 3).tolist(), "decision": standing.decision}


def with_labels(data: Path, task: Task, seed: int, _: str) -> Iterator[dict[str, Any]]:
    """`DRAWS` draws for each start, shape and budget that the manual reports."""
    labels = labels_of(task.open(data, task.target))
    for start in "trained", "checkpoint":
        whole = witnesses(data, task, start, seed, PATCH_WEIGHTS)
        for shape in SHAPES if start == "trained" else SHAPES[:1]:
            target = Target(data, task, whole, shaped(task, labels, shape, seed))
            for count in BUDGETS if shape == "whole" else BUDGETS[:1]:
                for number in range(DRAWS):
                    picked, random = target.suggested(count, number), np.random.default_rng(number)
                    run = {"start": start, "shape": shape, "labels": count, **target.judged(picked)}
                    even = random.permutation(len(target.truth))[:count].tolist()
                    run["suggested"], run["random"] = (
                        target.accuracy(target.answers(one), picked + even) for one in (picked, even)
                    )
                    yield run | ({"regression": target.regression(picked)} if count == BUDGETS[-1] else {})


def sittings(data: Path, task: Task, seed: int, _: str) -> Iterator[dict[str, Any]]:
    """Three goals for each start."""
    everything = np.arange(len(task.open(data, task.target).labels))
    for start in "trained", "checkpoint":
        target = Target(data, task, witnesses(data, task, start, seed, PATCH_WEIGHTS), everything)
        yield from ({"start": start, **target.sitting(goal, 10 * seed + at)} for at, goal in enumerate(GOALS[:3]))


def rare_class(data: Path, task: Task, seed: int, _: str) -> Iterator[dict[str, Any]]:
    """One class is cut to a single image that the model gets right, beside at least 400 others."""
    labels, whole = labels_of(task.open(data, task.target)), witnesses(data, task, "trained", seed, PATCH_WEIGHTS)
    rare = int(labels.bincount().argmin())
    seen = np.flatnonzero((labels == rare) & (whole[0].scores.argmax(1) == rare))
    if len(seen) and len(others := np.flatnonzero(labels != rare)) >= 400:
        random = np.random.default_rng(seed)
        target = Target(data, task, whole, np.r_[random.choice(seen), random.permutation(others)[:499]])
        alarms = int((target.witnesses[0].scores.argmax(1) == rare).sum()) - 1
        yield {
            "false_alarms": alarms,
            "found": float(np.mean([0 in target.suggested(50, one) for one in range(DRAWS)])),
        }
