"""Every tuned number behind an opinion. docs/benchmarks.md says how they were chosen."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """The formulas are in `company`, `settling`, `doubting` and `correcting`."""

    # Company: how many neighbours, how far an image moves towards them, the views' weights, and how many are few.
    neighbours: int = 8
    smoothing: float = 0.5
    centres: float = 15.0
    regression: float = 5.0
    few: float = 5.0
    # Settling: the scores' weight, the part of their mean first taken for bias, common classes' pull, shares' slack.
    rounds: int = 8
    scores: float = 2.5
    first_bias: float = 0.4
    crowd: float = 0.5
    slack: float = 0.12
    # What a table's own answer for an image counts for, beside that of the others.
    own_answer: float = 0.3
    # Doubting.
    by_explained: float = 0.5
    most_risk: float = 0.12
    most_crowding: float = 0.38
    most_moved: float = 0.1
    few_changed: float = 0.03
    most_foreign: float = 0.25
    # Correcting: each first guess's weight and how firm that is, the kernel's constant, a label's noise, the sharpness.
    guess: float = 0.25
    firmness: float = 8.0
    common: float = 0.8
    noise: float = 0.1
    sharpness: float = 20.0
