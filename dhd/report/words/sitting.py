"""Where a sitting stands, for the person who labels."""

from dhd.judging.sitting import FEWEST_LABELS, Standing
from dhd.report.words.scores import Decision
from dhd.report.words.text import counted, span


def standing_words(standing: Standing, goal: float | None) -> Decision:
    """Whether to stop, and why."""
    decision = _of_the_accuracy(standing, f"your goal of {100 * (goal or 0):g}%")
    if not standing.checks_needed:
        return decision
    checks = counted(standing.checks_needed, "more check image")
    if standing.interval is None:
        return Decision(decision.headline, "neutral", f"{decision.step} The promise then takes {checks}.")
    step = f"They prove the promise, and do not move the accuracy. {_accuracy(standing)}"
    return Decision(f"Label {checks}", "neutral", step)


def _of_the_accuracy(standing: Standing, goal: str) -> Decision:
    if standing.interval is None:
        first = f"The accuracy shows after {FEWEST_LABELS} labels."
        return Decision(f"Label at least {standing.labels_needed} more", "neutral", first)
    accuracy = _accuracy(standing)
    if standing.decision == "ship":
        return Decision("Ship: you can finish", "good", f"{accuracy} That meets {goal}.")
    if standing.decision == "do not ship":
        return Decision(
            "Do not ship", "bad", f"{accuracy} That misses {goal}. Finish, or label on, which may raise it."
        )
    if standing.decision == "enough":
        return Decision("That is enough: you can finish", "neutral", accuracy)
    return Decision(f"Label about {standing.labels_needed:,} more", "doubtful", accuracy)


def _accuracy(standing: Standing) -> str:
    assert standing.interval is not None
    likely = span(standing.interval, ".0%")
    return f"By {standing.labels} labels, about {standing.accuracy:.0%} right, and very likely {likely}."
