"""Take over a classifier that was trained elsewhere."""

import unicodedata
import warnings
from collections.abc import Iterable, Sequence

import torch
from torch import nn

from dhd.data import Data, open_labelled
from dhd.data.augment import PHOTO_KINDS, SMALL_KINDS, parse_kinds
from dhd.data.conversion import IGNORE, Conversion
from dhd.data.preprocessing import Normalise, Preprocessing, as_pair
from dhd.data.window import parse_window
from dhd.devices import resolve_device, seeded
from dhd.diagnostics.permutation import likely_order
from dhd.errors import DhdError, check_range
from dhd.model.attached import attached_network, inspect_modules, own_copies
from dhd.model.backbones import LARGEST_SMALL_SIDE
from dhd.model.model import Model
from dhd.source.heads import HeadPlan, scalar_kinds
from dhd.source.learning import SourcePlan, learn_source
from dhd.source.split import Split, check_classes, typical_size
from dhd.training.runtime import Runtime

_POOR_ACCURACY = 0.5
_MOST_NAMES_SHOWN = 20


def attach(
    features: nn.Module,
    classifier: nn.Module,
    source: Data,
    *,
    classes: Sequence[str | int] | None = None,
    size: int | Sequence[int] | None = None,
    crop: int | Sequence[int] | None = None,
    interpolation: str = "bilinear",
    mean: float | Sequence[float] = (0.0, 0.0, 0.0),
    std: float | Sequence[float] = (1.0, 1.0, 1.0),
    validation: Data | None = None,
    memory: int = 10,
    augment: str | Iterable[str] | None = None,
    source_heads: str | Iterable[str] = "margin",
    window: str | Sequence[int] | None = None,
    transparency: str = IGNORE,
    seed: int = 0,
    device: str = "auto",
) -> Model:
    """Make a `Model` that predicts what `classifier(features(images))` does. Neither module is changed.

    `source_accuracy` in the model's `info()` says how it does on `validation`, or else on `source`.

    Args:
        features: Maps normalised images [N, 3, H, W] to features.
        classifier: Maps those to one logit a class, or to a single logit for the second of two classes.
        source: Labelled images of the kind that it was trained on.
        classes: The names of its outputs, in order. The default is the source's, in natural order.
        size: What images are resized to: (height, width), or one number, which with a `crop` is the
            shorter side, as in torchvision. The default is the source's own size.
        crop: The size of a centre crop after that.
        interpolation: "bilinear" or "bicubic", both antialiased.
        mean: Subtracted from pixels on the scale 0 to 1. One number means a network of one grey channel.
        std: What they are then divided by.
        validation: Labelled source images that it was not trained on. Without them the verdict has no
            accuracy estimate and no measure of forgetting.
        memory: Images a class to keep in the model. With 0 it holds none.
        augment: As in `train`.
        source_heads: As in `train`.
        window: As in `train`.
        transparency: As in `train`. The default is what Pillow's `convert("RGB")` and torchvision's loaders do.
        seed: For the source head and the choice of the memory.
        device: A torch device, or "auto".
    """
    runtime, modules = Runtime(resolve_device(device)), own_copies((features, classifier))
    check_range("memory", memory, 0)
    heads, conversion = HeadPlan(scalar_kinds(source_heads)), Conversion(parse_window(window), transparency)
    data = open_labelled(source, conversion)
    origin = data.images.origin
    names = data.classes if classes is None else [unicodedata.normalize("NFC", str(name)) for name in classes]
    if len(set(names)) < len(names) or not names:
        raise DhdError("classes must name each output once.")
    check_classes(names, origin)

    with seeded(seed, runtime.device):
        split = Split.given(data, None if validation is None else open_labelled(validation, conversion), names)
        trained = split.trained
        size = typical_size(trained.images) if size is None else size
        preprocessing = Preprocessing(
            size if isinstance(size, int) and crop else as_pair(size),
            None if crop is None else as_pair(crop),
            interpolation,
            _per_channel(mean),
            _per_channel(std),
            **vars(conversion),
        )
        small = max(preprocessing.shape) <= LARGEST_SMALL_SIDE
        kinds = (SMALL_KINDS if small else PHOTO_KINDS) if augment is None else parse_kinds(augment)
        example = preprocessing.resize(torch.from_numpy(trained.images.read(0))[None].expand(2, -1, -1, -1))
        architecture = inspect_modules(modules, Normalise(preprocessing)(example).contiguous(), len(names))
        network = attached_network(modules, architecture, preprocessing).to(runtime.device)
        model, plan = Model(names, network, augment=kinds), SourcePlan(heads, memory, {"verb": "attach", "seed": seed})
        learn_source(model, split, plan, runtime)
        spread = (model.statistics.mean.square() + model.statistics.std.square()).mean().sqrt()
        network.neck.get_buffer("scale").fill_(spread.clamp(min=1e-6))
    _check_order(model, origin)
    return model


def _per_channel(values: float | Sequence[float]) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float64).flatten().tolist())


def _check_order(model: Model, origin: str) -> None:
    accuracy = model.profile.accuracy
    if order := likely_order(model.profile.confusion.numpy()):
        names = [model.classes[index] for index in order]
        shown = f"{names}" if len(names) <= _MOST_NAMES_SHOWN else "in the order that the classifier was trained with"
        raise DhdError(f"{origin}: the classes look permuted (accuracy {accuracy:.1%}). Pass classes={shown}.")
    if accuracy < _POOR_ACCURACY:
        warnings.warn(
            f"{origin}: the classifier's source accuracy is only {accuracy:.1%}. Check size, crop, mean and std.",
            stacklevel=3,
        )
