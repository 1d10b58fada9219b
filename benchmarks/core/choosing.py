"""Choosing the opinion's constants and the embedding for each pair, by the other pairs alone."""

import itertools
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from benchmarks.core.opinions import Blocks, Case, cases
from benchmarks.core.tasks import OFFICE, PAIRS, SHAPES, scores
from dhd.model.backbones.pooled import PATCH_WEIGHTS
from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.infer import USUAL, opinion_among
from dhd.opinion.witness import directions, standard_scores

# Each is tried alone. A 0 takes its term away, so a constant that stays has earned its place.
RIVALS: dict[str, tuple[Any, ...]] = {
    "blocks": ((1.0, 0.5, 0.0, 0.0),),
    "neighbours": (4,),
    "smoothing": (0.0, 1.0),
    "centres": (0.0, 22.0),
    "regression": (0.0, 8.0),
    "rounds": (4,),
    "scores": (1.8, 3.4),
    "few": (0.0, 12.0),
    "first_bias": (0.0, 0.75),
    "crowd": (0.0, 0.9),
    "slack": (0.0, 0.25),
}
_GATE = ("by_explained", "most_risk", "most_crowding")
_GATES = np.array([*itertools.product((0, 0.25, 0.5, 0.75), np.arange(-0.4, 0.6, 0.01), np.arange(0.3, 0.52, 0.02))])
# A gate is valued as if each risk could be off by about this much, so that none is chosen at the edge of a cliff.
_BLUR = 0.015
# A rival replaces a value only if it is worth this many points more, so that noise decides nothing.
_MARGIN = 0.5


def outcome(case: Case, company: Company, constants: Constants) -> list[float]:
    """Accuracy and mean class accuracy before, settled and told; then the signs."""
    standard = standard_scores(case.witnesses, company.counts)
    free, told = (opinion_among(company, *standard, case.witnesses[0], s, constants) for s in (None, case.shares))
    answers = case.answers, free.settled.argmax(1), told.settled.argmax(1)
    return [*(score for one in answers for score in scores(one, case.labels)), *free.signs]


def measure(found: list[Case], variants: list[Constants]) -> np.ndarray:
    """[variants, cases, 13]"""
    rows = []
    for case in found:
        counts, companies = torch.ones(len(case.labels), 1), {}
        for one in variants:
            if (key := (one.neighbours, one.smoothing)) not in companies:
                companies[key] = Company(directions(case.witnesses, counts), counts, one)
        rows.append([outcome(case, companies[one.neighbours, one.smoothing], one) for one in variants])
    return np.array(rows).swapaxes(0, 1)


def choose(data: Path, seeds: int) -> dict[str, Any]:
    """The constants for each pair and for all, each rival's worth, and every case's scores with its pair left out."""
    found = list(cases(data, seeds, PATCH_WEIGHTS))
    pairs, whole = np.array([case.task.pair for case in found]), np.array([case.shape == "whole" for case in found])
    # The rivals are tried on the first seed, and the gate, which costs nothing to vary, on all.
    first = np.array([case.seed == 0 and case.start != "table" for case in found])
    rivals = [(name, value) for name, values in RIVALS.items() for value in values]
    usual = measure(found, [USUAL])[0]
    tried = [measure(list(cases(data, 1, value, ("trained", "checkpoint"))), [USUAL])[0] for value in RIVALS["blocks"]]
    variants = [replace(USUAL, **{name: value}) for name, value in rivals[len(tried) :]]
    tried += list(measure(list(itertools.compress(found, first)), variants))

    def gate_and_worth(rows: np.ndarray, among: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
        rows, is_whole = rows[seen[among]], whole[among & seen]
        worths = _passes(rows, _GATES, _BLUR) @ _worth(rows[:, 2:4] - rows[:, :2], is_whole)
        told = np.where(is_whole, 1, 0.25) @ (rows[:, 4:6] - rows[:, :2]).mean(1)
        return _GATES[worths.argmax()], float(worths.max() + told / 2) / is_whole.sum()

    @cache
    def measured(constants: Constants, blocks: Blocks) -> np.ndarray:
        if blocks != PATCH_WEIGHTS:
            return measure(list(cases(data, seeds, blocks)), [constants])[0]
        return usual if constants == USUAL else measure(found, [constants])[0]

    chosen, runs, worths = {}, [], {}
    for pair in (*PAIRS, OFFICE, "all"):
        seen, changes = pairs != pair, {}
        best = dict.fromkeys(RIVALS, _MARGIN + (base := gate_and_worth(usual[first], first, seen)[1]))
        for (name, value), rows in zip(rivals, tried, strict=True):
            worth = gate_and_worth(rows, first, seen)[1]
            worths[f"{name}={value}"] = round(worth - base, 2)
            if worth > best[name]:
                best[name], changes[name] = worth, value
        blocks = changes.pop("blocks", PATCH_WEIGHTS)
        constants = replace(USUAL, **changes)
        rows = measured(constants, blocks)
        gate = gate_and_worth(rows, np.ones(len(found), bool), seen)[0]
        searched = {name: value for name, value in asdict(constants).items() if name in RIVALS}
        chosen[pair] = searched | dict(zip(_GATE, gate.round(2).tolist(), strict=True)) | {"blocks": blocks}
        for case, row, passes in zip(found, rows, _passes(rows, gate[None])[0], strict=True):
            if case.task.pair == pair and case.shape in SHAPES:
                runs.append(_run(case, row, passes))
    shipped = _passes(usual, np.array([[getattr(USUAL, name) for name in _GATE]]))[0]
    fitted = [_run(*one) for one in zip(found, usual, shipped, strict=True) if one[0].shape in SHAPES]
    return {"constants": chosen, "rivals": worths, "runs": runs, "runs as shipped": fitted}


def _run(case: Case, row: np.ndarray, passes: float) -> list[Any]:
    figures = [*row[:2], *(row[2:4] if passes > 0.5 else row[:2]), *row[4:6]]
    return [str(case.task), case.start, case.shape, case.seed, *np.round(figures, 1).tolist()]


def _passes(rows: np.ndarray, gates: np.ndarray, blur: float = 1e-9) -> np.ndarray:
    """[gates, cases], from 0 to 1: `dhd.opinion.doubting.Signs.doubt`, for many constants at once."""
    by_explained, most_risk, most_crowding = gates.T[:, :, None]
    changed, crowding, largest, moved, explained, agreement, foreign = rows[:, 6:].T
    safe = expit((most_risk - crowding - by_explained * explained + agreement) / blur)
    safe *= np.maximum(expit((most_crowding - largest) / blur), moved <= USUAL.most_moved)
    return np.maximum(safe, changed <= USUAL.few_changed) * (foreign <= USUAL.most_foreign)


def _worth(gains: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Of letting each run through. A loss counts several times, since safety comes first."""
    accuracy, mean_class = gains.T
    return (
        np.where(whole, mean_class, (accuracy + mean_class) / 8) - np.clip(-accuracy - 1, 0, 20) - 30 * (accuracy < -8)
    )
