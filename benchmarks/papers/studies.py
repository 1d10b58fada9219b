"""Which runs each table is made of."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product

from benchmarks.papers.bench import DEFAULT, UNADAPTED, WHOLE, Bench, Figures, Recipe, Run
from benchmarks.papers.domains import DIGIT_TASKS, OFFICE_31, OFFICE_31_TASKS, OFFICE_HOME_TASKS, Task
from benchmarks.papers.offline import REMEMBERED, accuracy, discrepancy, few_classes, forgetting, sequence
from benchmarks.papers.protocols import DIGITS, FINE_TUNED, FROZEN, PAPER, PHOTOS, PLAIN_DIGITS, Protocol
from benchmarks.papers.streams import online
from dhd.methods import METHODS


@dataclass(frozen=True)
class Study:
    """Rows by tasks, and what is measured in each cell."""

    measure: Callable[[Bench, Run], Figures]
    protocol: Protocol
    tasks: Sequence[Task]
    rows: Mapping[str, Recipe]

    def runs(self, seeds: int) -> Iterator[tuple[str, Run]]:
        """Each with its row, in the order of their source models."""
        for seed, task, (row, recipe) in product(range(seeds), sorted(self.tasks), self.rows.items()):
            yield row, Run(self.protocol, recipe, task, seed)


_BOTH_WAYS, _MNIST_M = (("amazon", "webcam"), ("webcam", "amazon")), DIGIT_TASKS[:1]

# Shen, Ji, Ma and Gao (AISTATS 2024).
_PAPER = Recipe("double-head-paper")
_START = {"Source only": Recipe(UNADAPTED)}
_REPLAY = {"Replay": Recipe("replay"), "MDD on the memory": Recipe("mdd")}
_HEADS = {"Target head alone": _PAPER.set(gamma=0.0), "Double head": _PAPER}
_CEILING = {"MDD, whole source": Recipe("mdd", memory=WHOLE)}
_SOURCE_FREE = {title: Recipe(title.lower()) for title in ("NLL-OT", "NLL-KL", "HD-SHOT", "SD-SHOT", "DINE")}
_FINISHED = {"Double head + KD": Recipe("double-head-kd"), "Double head + SL": Recipe("double-head-sl")}
_AS_PRINTED = {"As printed, β = 1": _PAPER.set(as_printed=True, beta=1.0, gamma=1.0)}
_ACCURACY = _START | _SOURCE_FREE | _REPLAY | _HEADS | _FINISHED | _CEILING | _AS_PRINTED
_FORGETTING = _START | _SOURCE_FREE | {"Double head": _PAPER}
_SCALAR = {title: Recipe(title.lower()) for title in ("DANN", "CDAN", "HRN-DANN", "HRN-CDAN")}
_MEMORY = {str(count): replace(_PAPER, memory=count) for count in (2, 8, 16, 32, 64, 128, WHOLE)}
_GAMMA = {"0": _PAPER.set(gamma=0.0), "0.2": _PAPER} | {f"{one:g}": _PAPER.set(gamma=one) for one in (0.6, 1.0)}
_SOURCE_HEAD = {
    f"{rate:g} {epochs}": replace(_PAPER, head=(rate, epochs))
    for rate, epochs in product((1e-4, 4e-4, 1e-3, 2e-3), (1, 3, 5, 7))
}
_EVERY_METHOD = {
    f"`{name}`": Recipe(name) for name in sorted(METHODS) if "adapt" in METHODS[name].verbs and name != DEFAULT
}
_ANY_MODEL = {row: one for row, one in _EVERY_METHOD.items() if not METHODS[one.method].scalar_head}
_TERMS = {"The default": Recipe(DEFAULT)} | {
    f"`{name}=0`": Recipe(DEFAULT, {name: 0})
    for name in ("gamma", "beta", "information", "consistency", "vote", "distillation")
}
_CONTINUAL = {
    "The default": Recipe(DEFAULT),
    "with `--remember 10`": Recipe(DEFAULT, remember=REMEMBERED),
    "`replay`": Recipe("replay"),
    "`shot`": Recipe("shot", {"steps": 400}),
}
# Where a backbone trains, these runs are short, so MDD's reversal has to rise sooner.
_FINE_TUNED = _START | _REPLAY | _HEADS | {"Double head, γ = 1": _PAPER.set(gamma=1.0)} | _CEILING
_FINE_TUNED = {row: recipe.set(ramp=50) if recipe.method == "mdd" else recipe for row, recipe in _FINE_TUNED.items()}

# Yang, Gao, Chen, Xu, Shrivastava and Ramaiah (ECCV 2022), supplement.
_CRODOBO = Recipe("crodobo", {"paper": True})
_STREAMS = {
    "Tent": Recipe("tent"),
    "ConDA": Recipe("conda"),
    "Continual CroDoBo": replace(_CRODOBO, method="crodobo-continual"),
    "CroDoBo": _CRODOBO,
    "The default": Recipe("crodobo"),
}
_VARIANTS = {
    "CroDoBo": _CRODOBO,
    **{
        f"MixMatch on {which}": replace(_CRODOBO, method="crodobo-mixmatch").set(mixmatch=which)
        for which in ("one", "all")
    },
    **{f"λ = {weight:g}": _CRODOBO.set(diversity=weight) for weight in (0.1, 0.5, 0.8, 1.0)},
    **{f"τ = {threshold:g}": _CRODOBO.set(threshold=threshold) for threshold in (0.5, 0.6, 0.7, 0.8, 0.9)},
}
_SOURCES = {
    "The memory": _CRODOBO,
    "One source": replace(_CRODOBO, sources=("mnist",)),
    "Two sources": replace(_CRODOBO, sources=("mnist", "usps")),
}
_VIEWS = {
    "plain": {"source_view": "plain", "target_view": "plain"},
    "augmented": {"source_view": "strong", "target_view": "strong", "repeats": 2},
}
_ALIGNING = {
    f"{name} {view}": Recipe(name.lower(), {"target_batch": 64, **settings})
    for name, (view, settings) in product(("DAN", "CORAL", "DANN", "ENT", "MDD", "CDAN"), _VIEWS.items())
}
_SORTED = {row: replace(recipe, by_class=True) for row, recipe in _STREAMS.items()}

STUDIES = {
    "fine-tuned": Study(forgetting, FINE_TUNED, _BOTH_WAYS, _FINE_TUNED),
    "office": Study(accuracy, FROZEN, OFFICE_31_TASKS, _ACCURACY),
    "forgetting": Study(forgetting, FROZEN.holding_out(), OFFICE_31_TASKS, _FORGETTING),
    "digits": Study(accuracy, PLAIN_DIGITS, DIGIT_TASKS, _START | _SCALAR | _HEADS),
    "memory": Study(accuracy, FROZEN, _BOTH_WAYS, _MEMORY),
    "memory-digits": Study(accuracy, PLAIN_DIGITS, _MNIST_M, {row: _MEMORY[row] for row in ("8", "32", "128", WHOLE)}),
    "gamma": Study(accuracy, FROZEN, _BOTH_WAYS, _GAMMA),
    "gamma-digits": Study(accuracy, PLAIN_DIGITS, _MNIST_M, _GAMMA),
    "source-head": Study(accuracy, FROZEN, _BOTH_WAYS[:1], _SOURCE_HEAD),
    "discrepancy": Study(discrepancy, FROZEN, _BOTH_WAYS[:1], _START | {"Double head": _PAPER}),
    "methods": Study(accuracy, FROZEN, _BOTH_WAYS, _START | _ANY_MODEL),
    "methods-few-classes": Study(few_classes, FROZEN, _BOTH_WAYS[:1], _START | _ANY_MODEL),
    "methods-digits": Study(accuracy, replace(DIGITS, settings={"steps": 200}), _MNIST_M, _START | _EVERY_METHOD),
    "terms": Study(forgetting, PHOTOS.holding_out(), _BOTH_WAYS, _START | _TERMS),
    "terms-digits": Study(
        forgetting, replace(DIGITS, settings={"steps": 400}), _MNIST_M, _START | dict([*_TERMS.items()][:3])
    ),
    "sequences": Study(sequence, PHOTOS.holding_out(), [*permutations(OFFICE_31)], _CONTINUAL),
    "sequences-digits": Study(
        sequence, DIGITS, [("mnist", *rest) for rest in permutations(("usps", "mnistm"))], _CONTINUAL
    ),
    "online": Study(online, PHOTOS, OFFICE_31_TASKS, {row: one for row, one in _STREAMS.items() if row != "Tent"}),
    "online-digits": Study(online, DIGITS, DIGIT_TASKS[:2], _STREAMS),
    "orders": Study(online, DIGITS, _MNIST_M, {"CDAN": _ALIGNING["CDAN plain"], "CroDoBo": _CRODOBO}),
    "sorted": Study(online, DIGITS, DIGIT_TASKS[1:2], _SORTED),
    "variants": Study(online, DIGITS, _MNIST_M, _VARIANTS),
    "sources": Study(online, DIGITS, _MNIST_M, _SOURCES),
    "aligning": Study(online, DIGITS, _MNIST_M, _ALIGNING),
    # The paper's own protocol, which takes a GPU.
    "gpu-office": Study(accuracy, PAPER, OFFICE_31_TASKS + OFFICE_HOME_TASKS, _ACCURACY),
    "gpu-forgetting": Study(forgetting, PAPER.holding_out(), OFFICE_31_TASKS + OFFICE_HOME_TASKS, _FORGETTING),
}
