"""The names that the exporters write and that servers rely on."""

IMAGES = "images"
PROBABILITIES = "probabilities"
FEATURES = "features"
DRIFT = "drift"
TASK_OUTPUTS = (PROBABILITIES, FEATURES, DRIFT)
# Only a calibrated model has this output, after the others.
REVIEW = "review"
CLASSES_KEY = "classes"
# The names of tensors inside an ONNX graph that a `Predictor` can ask for, as a JSON list.
INNER_KEY = "inner"
# Of a graph that takes images at its network's size: the fields of a `Fitting`, as JSON.
FITTING_KEY = "fitting"

# JPEG's own limit. Resizing a longer image takes gigabytes, however few its pixels.
MAX_SIDE = 65_535
