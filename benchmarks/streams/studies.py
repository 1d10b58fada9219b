"""Which streams are run. Each study is a table, and each of its cells a list of runs to average."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations

from benchmarks.accuracy.studies import DEFAULT, REAL_TASKS

DINO, RESNET = "facebook/dinov2-small", "resnet50.a1_in1k"
ORDERS = 5
# The supplement's studies are some seventy runs, so each takes this many MNIST-M images, and one seed.
_STUDY_IMAGES = 2048
_AWKWARD_IMAGES, _SINGLE_DIGITS, _SINGLE_PHOTOS = 2048, 600, 300
_OFFICE = ("amazon", "dslr", "webcam")


@dataclass(frozen=True)
class Run:
    """`target` may be several domains joined by "+", each cut to `most` images. `order` seeds the shuffle alone.

    With `final`, the result is scored too: on the stream again, and after a whole digit set on the source.
    """

    source: str
    target: str
    backbone: str = "small"
    method: str = "crodobo"
    settings: dict[str, object] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    most: int | None = None
    batch: int = 64
    by_class: bool = False
    order: int | None = None
    final: bool = False
    seed: int = 0
    source_steps: int | None = None

    @property
    def name(self) -> str:
        """Its task and all that sets it apart, as a file's name."""
        usual = vars(Run(self.source, self.target)) | {"settings": self.settings, "sources": self.sources}
        changes = {key: value for key, value in vars(self).items() if value != usual[key]} | self.settings
        parts = (f"{key}={str(value).split('/')[-1]}" for key, value in changes.items())
        return ",".join([f"{self.source}-{self.target}", *parts, *self.sources]).replace("/", "-")

    def set(self, **settings: object) -> "Run":
        """The same with more settings."""
        return replace(self, settings=self.settings | settings)


Rows = Iterator[tuple[str, list[Run]]]

_MNISTM = Run("mnist", "mnistm", final=True)
_SHORT = replace(_MNISTM, most=_STUDY_IMAGES, final=False)


def digits(seeds: int) -> Rows:
    """Digits, the whole training split"""
    for title, target in ("USPS", "usps"), ("MNIST-M", "mnistm"):
        for method in "crodobo", "tent":
            yield f"MNIST→{title}, `{method}`", _seeded([replace(_MNISTM, target=target, method=method)], seeds)


def office(seeds: int) -> Rows:
    """Office-31, frozen backbone"""
    for backbone in RESNET, DINO:
        runs = [Run(source, target, backbone, final=True) for source, target in permutations(_OFFICE, 2)]
        for run in runs:
            yield f"{_short(backbone)} {run.source[0].upper()}→{run.target[0].upper()}", _seeded([run], seeds)
        yield f"{_short(backbone)}, mean of six tasks", _seeded(runs, seeds)


def real(seeds: int) -> Rows:
    """Real pairs"""
    for source, target in REAL_TASKS:
        title = "`{}` {}→{}".format(*source.split("/"), target.split("/")[1])
        yield title, _seeded([Run(source, target, DEFAULT, final=True)], seeds)


def brief(seeds: int) -> Rows:
    """Small nets that were trained briefly on 600 USPS images, on 400 of MNIST"""
    for steps in 30, 100, 1000:
        yield f"{steps:,} steps", _seeded([Run("usps", "mnist", most=400, final=True, source_steps=steps)], seeds)


def awkward(seeds: int) -> Rows:
    """Streams that are not shuffled batches of one domain, with ResNet-50 on Office-31"""
    usps, mnistm = (Run("mnist", target, most=_AWKWARD_IMAGES, final=True) for target in ("usps", "mnistm"))
    webcam, amazon = Run("amazon", "webcam", RESNET, final=True), Run("webcam", "amazon", RESNET, final=True)
    tasks = {"MNIST→USPS": usps, "MNIST→MNIST-M": mnistm, "A→W": webcam, "W→A": amazon}
    for title, run in tasks.items():
        yield f"Sorted by class, {title}", _seeded([replace(run, by_class=True)], seeds)
    for title, run in tasks.items():
        most = _SINGLE_PHOTOS if run.backbone == RESNET else _SINGLE_DIGITS
        yield f"Single images, {title}", _seeded([replace(run, batch=1, most=most)], seeds)
    switching = replace(usps, target="mnistm+usps", most=_AWKWARD_IMAGES // 2)
    yield "MNIST→MNIST-M, then USPS", _seeded([switching], seeds)
    yield "D→A, then W", _seeded([Run("dslr", "amazon+webcam", RESNET, final=True)], seeds)
    in_order = replace(usps, by_class=True)
    yield "Sorted by class, MNIST→USPS, `paper=true`", [in_order.set(paper=True)]
    yield "Sorted by class, MNIST→USPS, `tent`", [replace(in_order, method="tent")]


def orders(seeds: int) -> Rows:
    """Five orders of all MNIST-M, from one source model (Table 10)"""
    yield "Order 0", [_MNISTM]
    for order in range(1, ORDERS):
        yield f"Order {order}", [replace(_MNISTM, order=order, final=False)]


def variants(run: Run) -> Iterator[tuple[str, Run]]:
    """The supplement's changes to CroDoBo, by its tables 8, 9 and 11 to 14."""
    yield "`crodobo`", run
    for weight in 0.1, 0.5, 0.8, 1.0:
        yield f"λ = {weight}", run.set(diversity=weight)
    for threshold in 0.5, 0.6, 0.7, 0.8, 0.9, 0.95:
        yield f"τ = {threshold}", run.set(threshold=threshold)
    for learners in 1, 3, 4:
        yield f"K = {learners}", run.set(learners=learners)
    for which in "one", "all":
        yield f"MixMatch on {which}", replace(run, method="crodobo-mixmatch").set(mixmatch=which)
    yield "2,000 source images of MNIST", replace(run, sources=("mnist",))
    yield "1,000 of MNIST and 1,000 of USPS", replace(run, sources=("mnist", "usps"))
    yield "`crodobo-continual`", replace(run, method="crodobo-continual")


def default_form(seeds: int) -> Rows:
    """Changes to the default"""
    return ((title, [run]) for title, run in variants(_SHORT))


def published_form(seeds: int) -> Rows:
    """Changes to `paper=true`"""
    return ((title, [run]) for title, run in variants(_SHORT.set(paper=True)))


def baselines(seeds: int) -> Rows:
    """Other methods, and augmentation with each batch used twice (Tables 8, 9 and 15)"""
    for method in "tent", "conda", "double-head":
        yield f"`{method}`", [replace(_SHORT, method=method)]
    for method in "dan", "coral", "dann", "ent", "mdd", "cdan":
        run = replace(_SHORT, method=method).set(target_batch=_SHORT.batch)
        yield f"`{method}`", [run.set(source_view="plain", target_view="plain")]
        yield f"`{method}`, augmented", [run.set(source_view="strong", target_view="strong", repeats=2)]


STUDIES = (digits, office, real, brief, awkward, orders, default_form, baselines, published_form)


def _seeded(runs: list[Run], seeds: int) -> list[Run]:
    return [replace(run, seed=seed) for seed in range(seeds) for run in runs]


def _short(backbone: str) -> str:
    return f"`{backbone.split('/')[-1]}`"
