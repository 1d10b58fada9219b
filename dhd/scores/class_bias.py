"""How much a classifier favours each class on a target, where no source shows what is usual."""

from torch import Tensor
from torch.nn.functional import one_hot

from dhd.scores.class_shares import skew
from dhd.scores.displacement import ramp

# The predictions count as balanced up to the first of these skews, and as skewed from the second.
_BALANCED, _SKEWED = 0.1, 0.25
# How far the largest class may go from an equal share towards all of the predictions.
_LARGE, _DOMINANT = 0.3, 0.5
# How many images the belief that there is no bias stands for.
_PRIOR_IMAGES = 20


def class_bias(logits: Tensor) -> Tensor:
    """What to take from each class's logit.

    That is its mean on the images of the other classes, which holds for any class shares. If the predictions then
    look balanced, it is its mean on all images, which a bias too strong to leave any others cannot hide. A class
    that has most of the predictions may be favoured or may be common. Nothing can tell, so nothing is taken.
    """
    (images, classes), predicted = logits.shape, logits.argmax(1)
    logits, others = logits - logits.mean(1, keepdim=True), 1 - one_hot(predicted, classes)
    background = (logits * others).sum(0) / others.sum(0).clamp(min=1)
    skewed = ramp(skew((logits - background).argmax(1), classes), _BALANCED, _SKEWED)
    bias = logits.mean(0).lerp(background, skewed)
    return bias * (1 - dominance(logits)) * images / (images + _PRIOR_IMAGES)


def dominance(logits: Tensor) -> float:
    """From 0 to 1, how far one class has most of the predictions."""
    largest, equal = float(logits.argmax(1).bincount().max()) / len(logits), 1 / logits.shape[1]
    return ramp((largest - equal) / (1 - equal), _LARGE, _DOMINANT)
