"""The tables of docs/heatmaps.md, from the stored results."""

from collections.abc import Iterator

from benchmarks.results import kept

BACKBONES = {"facebook/dinov2-small": "DINOv2", "resnet18.a1_in1k": "ResNet-18"}
_SCORED = {
    "Accuracy of the model that names the object": ("object", "accuracy"),
    "Its peak is on the object": ("object", "peak"),
    "The same, where its answer is right": ("object", "peak of right answers"),
    "The same, for a map of the true class": ("object", "peak of the true class"),
    "The bare background gets the same answer, where the peak is on the object": (
        "object",
        "background decides, peak on",
    ),
    "The same, where the peak is off it": ("object", "background decides, peak off"),
    "The peak of a model that names the background is on the object": ("background", "peak"),
}


def _scoring() -> Iterator[list[str]]:
    figures = kept("heatmaps-scoring")
    yield ["", *BACKBONES.values()]
    for title, (named, key) in _SCORED.items():
        yield [title, *(f"{figures[f'{one} {named}'][key]:.1%}" for one in BACKBONES)]
    correlations = (figures[f"{one} object"]["correlation when shuffled"] for one in BACKBONES)
    yield [
        "Rank correlation with the map after shuffling the classifier's weights",
        *map("{:.2f}".format, correlations),
    ]


def _choosing() -> Iterator[list[str]]:
    figures = kept("heatmaps-choosing")
    models = [(figures[f"{one} object"], figures[f"{one} background"]) for one in BACKBONES]
    yield ["Peak on the object: its model, the background's", *BACKBONES.values()]
    for method in filter("accuracy".__ne__, models[0][0]):
        yield [method, *(f"{thing[method]:.0%}, {place[method]:.0%}" for thing, place in models)]


TABLES = {"Scoring": _scoring, "Choosing": _choosing}
