"""The error rates that `calibrate` offers. The command line imports this as it starts."""

OFFERED_ERRORS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)


def confidence_for_any(confidence: float) -> float:
    """What each rate needs for all to hold at once with `confidence`, and so whichever is picked (Bonferroni)."""
    return 1 - (1 - confidence) / len(OFFERED_ERRORS)
