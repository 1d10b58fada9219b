"""The names that the exporters write and that servers rely on."""

IMAGES = "images"
PROBABILITIES = "probabilities"
FEATURES = "features"
DRIFT = "drift"
TASK_OUTPUTS = (PROBABILITIES, FEATURES, DRIFT)
CLASSES_KEY = "classes"
