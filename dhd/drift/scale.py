"""The landmarks of drift's scale, which the graph and the alarm share. Imports no torch."""

from dhd.drift.pixel_statistics import Array

# An image is unfamiliar above this drift, as one familiar image in twenty is.
UNFAMILIAR = 0.95
# What one familiar image adds on average to a class's count, sum of drift, and count of unfamiliar images.
USUAL_IMAGE = (1, 0.5, 1 - UNFAMILIAR)
# The top of the scale is kept for images beyond every familiar one, so that they too are in order.
BEYOND = 0.005
# In standard deviations: the most that pixels can count, from how strange on, and how fast that fades below there.
MOST_FOR_PIXELS, _STRANGE, _FADING = 2.5, 3.0, 1.5


def limited(pixels: Array) -> Array:
    """What the standardised pixel signal counts for beside the distance from the classes.

    Usual pixels count for next to nothing, and all strange ones for the same. So on the model's own camera and on any
    other, the images stand in the order of their distance, and those of no known class come last.
    """
    return MOST_FOR_PIXELS + _FADING * (pixels - _STRANGE).clip(None, 0)
