"""What an attached classifier knows of its source: all that some labelled images show, or nothing."""

import warnings

from dhd.data.images.marks import marks
from dhd.errors import DhdError
from dhd.model.model import Model
from dhd.scores.permutation import likely_order
from dhd.source.learning import SourcePlan, keep_marks, learn_source
from dhd.source.split import Split
from dhd.training.runtime import Runtime

_POOR_ACCURACY = 0.5
_MOST_NAMES_SHOWN = 20


def with_source(model: Model, split: Split, plan: SourcePlan, runtime: Runtime) -> None:
    """Learn it, and give the adapter the scale of its embeddings."""
    trained = marks(split.trained.images)
    learn_source(model, split, plan, runtime)
    keep_marks(model, trained)
    spread = (model.source.statistics.mean.square() + model.source.statistics.std.square()).mean().sqrt()
    model.network.neck.get_buffer("scale").fill_(spread.clamp(min=1e-6))


def check_order(model: Model, origin: str) -> None:
    """Refuse classes that the source shows to be in another order, and warn of a poor accuracy on it."""
    accuracy = model.source.profile.accuracy
    if order := likely_order(model.source.profile.confusion.numpy()):
        names = [model.classes[index] for index in order]
        shown = f"{names}" if len(names) <= _MOST_NAMES_SHOWN else "in the order that the classifier was trained with"
        raise DhdError(f"{origin}: the classes look permuted (accuracy {accuracy:.1%}). Pass classes={shown}.")
    if accuracy < _POOR_ACCURACY:
        warnings.warn(
            f"{origin}: the classifier's source accuracy is only {accuracy:.1%}. Check size, crop, mean and std.",
            stacklevel=3,
        )
