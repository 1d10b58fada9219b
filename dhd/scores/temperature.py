"""Temperature scaling (Guo et al., ICML 2017), which changes probabilities and no prediction."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_LOG_RANGE = (-3.0, 5.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to divide `logits` by, so that their probabilities fit `labels` best."""
    count, classes = logits.shape
    # As Platt does: a sample without a mistake does not prove certainty.
    wanted = np.full((count, classes), 1 / (count + 2) / max(1, classes - 1))
    wanted[np.arange(count), labels] = (count + 1) / (count + 2)

    def loss(log_temperature: float) -> float:
        return float(-(wanted * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_RANGE, method="bounded").x))
