"""One run of each kind, by the product's own code. A run's own labels never score it."""

import os
import subprocess
import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from dhd.labelling.survey import Survey
from dhd.labelling.teacher import taught
from sklearn.linear_model import LogisticRegression

import dhd
from benchmarks.accuracy.domains import domain, split_fifth
from dhd.data import LabelledImages
from dhd.judging.label_referee import LabelReferee
from dhd.judging.verdict import Change
from dhd.labelling.deciding import Promises
from dhd.labelling.drawing import draw, worth
from dhd.labelling.given import open_given
from dhd.model.calibration import Decision
from dhd.model.embedder import Embedder
from dhd.scores.weighted import interval

PROMISES = {"error 5%": {"error": 0.05}, "error 10%": {"error": 0.1}}
RECALLS = {"solar": "defective"}
SPLITS = 25


@dataclass
class Task:
    """A source and a target under `data`. The source's model is kept in `work`."""

    data: Path
    work: Path
    source: str
    target: str

    @cached_property
    def labelled(self) -> LabelledImages:
        return domain(self.data, self.target)

    @cached_property
    def path(self) -> Path:
        path = self.work / f"{self.source.replace('/', '-')}.dhd"
        if not path.exists():
            dhd.train(domain(self.data, self.source)).save(path)
        return path

    @cached_property
    def model(self) -> dhd.Model:
        return dhd.load(self.path)

    @cached_property
    def original_right(self) -> np.ndarray:
        return self.right(self.model)

    def right(self, model: dhd.Model) -> np.ndarray:
        return np.equal(model.predict(self.labelled.images).labels, self.labelled.labels)

    def pick(self, how: str, count: int, seed: int) -> list[int]:
        images = self.labelled.images
        if how == "random":
            return np.random.default_rng(seed).permutation(len(images))[:count].tolist()
        places = {images.name(index): index for index in range(len(images))}
        return [places[name] for name in dhd.suggest(self.model, images, count, seed=seed)]

    def others(self, picked: list[int]) -> np.ndarray:
        """The images that were not labelled, not even as a copy."""
        digests = [self.labelled.images.digest(index).hex() for index in range(len(self.labelled.labels))]
        return ~np.isin(digests, [digests[index] for index in picked])

    def without_labels(self, seed: int) -> dict:
        return {"after": self.right(dhd.adapt(self.model, self.labelled.images, seed=seed)).mean()}

    def with_labels(self, how: str, count: int, seed: int) -> dict:
        """`how` is "suggested", "random", or "a tenth wrong" of the suggested ones."""
        picked, random = self.pick(how, count, seed), np.random.default_rng(seed)
        given, wrong = self.labelled.subset(picked), count // 10 if how == "a tenth wrong" else 0
        for index in range(wrong):
            given.labels[index] = random.choice([name for name in self.model.classes if name != given.labels[index]])
        adapted = dhd.adapt(self.model, self.labelled.images, learn_from=given, seed=seed)
        verdict, others = adapted.verdict, self.others(picked)
        named = {suspect.image for suspect in verdict.measured.suspects}
        return {
            "before": self.original_right[others].mean(),
            "after": self.right(adapted)[others].mean(),
            "intervals": vars(verdict.accuracy_interval),
            "outcome": verdict.outcome,
            "named": len(named),
            "named rightly": len(named & {given.images.name(index) for index in range(wrong)}),
        }

    def teachers_alone(self, count: int, draws: int) -> dict:
        """Many cheap runs for the interval, by `adapt`'s own steps, with each teacher in place of its network."""
        model, labelled = self.model, self.labelled
        outputs, truth = (
            model.observe(Embedder(model.encoder).batches(labelled.images)),
            labelled.indices(model.classes),
        )
        survey, classes, none = Survey.of(model, outputs), len(model.classes), torch.zeros(0, dtype=torch.long)
        values, runs = worth(survey, none, none, classes), []
        for seed in range(100, 100 + draws):
            picked = draw(survey, values, count, seed)
            given = open_given([labelled.subset(picked)], labelled.images, model, new_classes=False)
            places = given.beside(labelled.images)[1]
            teacher = taught(survey, places, given.labels, classes)
            referee = LabelReferee.of(given, places, model, outputs.predicted, Change(survey, survey))
            seen = Change(outputs, replace(outputs, logits=teacher))
            measured, others = referee.examine(1, seen, teacher, 0, Change(0, 0)).evidence.measured, self.others(picked)
            run = {side: (one.predicted.numpy() == truth)[others].mean() for side, one in vars(seen).items()}
            ends = {side: interval(share, measured.effective_labels) for side, share in vars(measured.accuracy).items()}
            runs.append({**run, "intervals": ends})
        return {"runs": runs}

    def regression(self, count: int, seed: int) -> dict:
        """Logistic regression on the whole source and random labels, on the embeddings that the model sees."""
        source, picked = domain(self.data, self.source), self.pick("random", count, seed)
        embed, standardise = Embedder(self.model.encoder).embed, self.model.network.neck[0]
        old, new = (standardise(embed(one.images)).numpy() for one in (source, self.labelled))
        fitted = LogisticRegression(C=0.05, class_weight="balanced", max_iter=300)
        fitted.fit(np.vstack([old, new[picked]]), source.labels + self.labelled.subset(picked).labels)
        return {"after": np.equal(fitted.predict(new), self.labelled.labels)[self.others(picked)].mean()}

    def forgetting(self, count: int, seed: int) -> dict:
        """On a fifth of the source that is held out of training."""
        kept, held = split_fifth(domain(self.data, self.source), seed)
        task = Task(self.data, self.work, self.source, self.target)
        task.model = dhd.train(kept, seed=seed)
        given = self.labelled.subset(task.pick("suggested", count, seed))
        adapted = dhd.adapt(task.model, self.labelled.images, learn_from=given, seed=seed)
        return {"before": task.model.evaluate(held).accuracy, "after": adapted.evaluate(held).accuracy}

    def seconds(self) -> dict:
        """The CPU time of a round's two commands on one thread, start-up included, once the features are cached."""
        table, target, times = self.work / "ask.csv", self.labelled.images.origin, {}
        commands = {"suggest": ["--out", table], "adapt": ["--learn-from", table, "--out", self.work / "adapted.dhd"]}
        for verb, flags in commands.items():
            start, line = sum(os.times()[2:4]), [sys.executable, "-m", "dhd", verb, self.path, target, *flags]
            subprocess.run(line, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=sys.stderr)
            times[verb] = sum(os.times()[2:4]) - start
            names = [row.partition(",")[0] for row in table.read_text().splitlines()[1:]]
            table.write_text("".join(["image,label\n", *(f"{name},{Path(name).parent}\n" for name in names)]))
        return times

    def promises(self, count: int, seed: int) -> dict:
        """After adapting, half of the other images calibrate and half check, in each of `SPLITS` ways."""
        picked, classes = self.pick("suggested", count, seed), self.model.classes
        model = dhd.adapt(self.model, self.labelled.images, learn_from=self.labelled.subset(picked), seed=seed)
        rest = self.labelled.subset(np.flatnonzero(self.others(picked)))
        # These are calibrate's own steps, with the logits computed once for all splits.
        logits, truth = model._logits_and_drift(rest.images)[0], rest.indices(classes)
        wrong, commonest = logits.argmax(1).numpy() != truth, classes[np.bincount(truth).argmax()]
        name = RECALLS.get(self.target.split("/")[0], commonest)
        asked = {**PROMISES, "recall 95%": {"recall": {name: 0.95}}, "recall 90%": {"recall": {name: 0.9}}}
        results: dict[str, list] = {promise: [] for promise in asked}
        for split in range(SPLITS):
            fit, check = np.array_split(np.random.default_rng(split).permutation(len(truth)), 2)
            for promise, options in asked.items():
                promises = Promises(classes, options.get("error"), options.get("recall", {}), 0.9)
                try:
                    promises.check_enough(truth[fit], "")
                except dhd.DhdError:
                    continue
                with warnings.catch_warnings(action="ignore"):
                    review = Decision(promises.rule(logits[fit], truth[fit]), classes)(logits[check])[1].numpy()
                mistakes, own = wrong[check] & ~review, truth[check] == classes.index(name)
                if promises.error:
                    failed = mistakes.sum() > promises.error * (~review).sum()
                else:
                    failed = 1 - mistakes[own].mean() < promises.recall[name]
                results[promise].append({"failed": bool(failed), "answered": 1 - review.mean()})
        return {"promises": results}
