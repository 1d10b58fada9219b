"""Take over a classifier that was made elsewhere."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from torch import nn

from dhd.data import Data, open_labelled
from dhd.data.batches.augment import PHOTO_KINDS, SMALL_KINDS, parse_kinds
from dhd.data.images.conversion import IGNORE, WHITE, Conversion
from dhd.data.images.window import parse_window
from dhd.data.tables.class_names import ClassNames, made_unique, parse_classes
from dhd.devices import resolve_device, seeded
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.model import foreign
from dhd.model.attached import ModuleSource, own_copies, wrap
from dhd.model.backbones import LARGEST_SMALL_SIDE
from dhd.model.foreign.inputs import Inputs, Numbers, Size
from dhd.model.foreign.weights import Weights
from dhd.model.model import Model
from dhd.model.provenance import stamp
from dhd.precision import check_precision
from dhd.source.attaching import check_order, with_source
from dhd.source.heads import HeadPlan, scalar_kinds
from dhd.source.learning import SourcePlan
from dhd.source.split import Part, Split, check_classes, typical_size
from dhd.training.runtime import Runtime


def attach(
    features: nn.Module | StrPath | None = None,
    classifier: nn.Module | None = None,
    source: Data | None = None,
    *,
    weights: StrPath | None = None,
    weights_key: str | None = None,
    classes: ClassNames | None = None,
    prompt: str | Sequence[str] | None = None,
    head: str | None = None,
    module: ModuleSource | None = None,
    size: Size | None = None,
    crop: Size | None = None,
    interpolation: str | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    validation: Data | None = None,
    memory: int = 10,
    augment: str | Iterable[str] | None = None,
    source_heads: str | Iterable[str] = "margin",
    window: str | Sequence[int] | None = None,
    transparency: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> Model:
    """Make a `Model` that predicts what a classifier from elsewhere does. No module that is passed in is changed.

    Classes and preprocessing come from the checkpoint where it has them. What is given here takes their place.

    Args:
        features: A Hugging Face id or folder, the name of a timm or torchvision model, or a whole classifier as a
            module. Or a module that maps normalised images [N, 3, H, W] to features, for `classifier`.
        classifier: Maps those to one logit a class, or to a single logit for the second of two classes.
        source: Labelled images of the kind that it was trained on. Without them the model has no memory and no source
            head, and its verdicts do not measure forgetting.
        weights: A safetensors, `torch.save` or TorchScript file for a whole classifier.
        weights_key: The part of that file to use, such as "model_ema" or "state_dict.net".
        classes: The names of its outputs, in order: a list, "A,B,C" or a file. A model for images and text, such as
            SigLIP, takes any, and a mapping or "name: description" describes them.
        prompt: For such a model, one or more templates such as "a photo of {}.".
        head: The submodule that gives a whole classifier's logits. The default is the last linear layer.
        module: A function that builds a whole classifier, or (features, classifier), in place of those.
        size: What images are resized to: (height, width), "HxW", or one number, which with a `crop` is the
            shorter side, as in torchvision. For your own modules the default is the source's size.
        crop: The size of a centre crop after that.
        interpolation: "bilinear" or "bicubic", both antialiased.
        mean: Subtracted from pixels on the scale 0 to 1. One number means a network of one grey channel.
        std: What they are then divided by.
        validation: Labelled source images that it was not trained on. Without them the verdict has no
            measure of forgetting.
        memory: Images a class to keep in the model. With 0 it holds none.
        augment: As in `train`.
        source_heads: As in `train`.
        window: As in `train`.
        transparency: As in `train`. For a trained classifier the default is "ignore", which is what Pillow's
            `convert("RGB")` and torchvision's loaders do.
        seed: For the source head and the choice of the memory.
        device: A torch device, or "auto".
        precision: For the pass over `source`: "auto", "fp32" for exact results, or "bf16".
    """
    runtime = Runtime(resolve_device(device), check_precision(precision))
    inputs = Inputs.parse(size, crop, interpolation, mean, std)
    check_range("memory", memory, 0)
    plan = SourcePlan(HeadPlan(scalar_kinds(source_heads)), memory, {"verb": "attach", "seed": seed})
    if source is None and (validation is not None or plan.heads.scalar):
        raise DhdError("Validation images and source heads go with a source. Give any labelled images as the source.")
    if weights is None and weights_key is not None:
        raise DhdError("--weights-key names a part of the file that --weights gives.")
    chosen = _name_or_modules(features, classifier, module)
    by_names = isinstance(chosen, str) and foreign.matches_text(chosen)
    if prompt is not None and not by_names:
        raise DhdError("A prompt is for a model of images and text, such as google/siglip-base-patch16-224.")
    conversion = Conversion(parse_window(window), transparency or (WHITE if by_names else IGNORE))
    data = None if source is None else open_labelled(source, conversion)
    if classifier is not None and isinstance(classes, str) and classes.isalnum() and not Path(classes).is_file():
        classes = list(classes)  # Such as "0123456789", which is a sequence of names too.
    given = {} if classes is None else parse_classes(classes, described=by_names)

    with seeded(seed, runtime.device):
        usual_size = None if data is None else typical_size(Part.shuffled(data, data.classes).images)
        saved = None if weights is None else Weights.read(weights, weights_key)
        if isinstance(chosen, str):
            prompts = [prompt] if isinstance(prompt, str) else prompt or ()
            asked = given or dict.fromkeys(data.classes if data else (), "")
            found = foreign.find_named(chosen, foreign.Given(saved, asked, prompts, inputs.shape))
        else:
            found = foreign.find_own(chosen, saved)
        names = list(given) or made_unique(found.classes or (data.classes if data else ()))
        _warn_if_reordered(names, found.classes or ())
        preprocessing = inputs.over(found, conversion, usual_size)
        network, outputs = wrap(found, preprocessing, len(names) or None, head)
        names = names or _numbered(outputs)
        check_classes(names, data.images.origin if data else "The classifier")
        small = max(preprocessing.shape) <= LARGEST_SMALL_SIDE
        kinds = (SMALL_KINDS if small else PHOTO_KINDS) if augment is None else parse_kinds(augment)
        model = Model.fresh(names, network.to(runtime.device), kinds)
        model.predicts_exactly = True
        if data is None:
            model.history.append({**plan.record, "images": 0, "memory": 0, **stamp(None)})
            return model
        held = None if validation is None else open_labelled(validation, conversion)
        with_source(model, Split.given(data, held, names), plan, runtime)
    if not by_names:
        check_order(model, data.images.origin)
    return model


def _name_or_modules(features: object, classifier: object, module: object) -> str | tuple[nn.Module, ...]:
    if (features is None) == (module is None):
        raise DhdError("Say what to attach, once: a name such as resnet18, a folder, or --module package:factory.")
    if isinstance(classifier, str | os.PathLike):
        raise DhdError(f"The second argument is a classifier. Pass images as source={os.fspath(classifier)!r}.")
    if isinstance(features, str | os.PathLike) and classifier is None:
        return os.fspath(features)
    return own_copies(module if features is None else features if classifier is None else (features, classifier))


def _warn_if_reordered(names: Sequence[str], noted: Sequence[str]) -> None:
    """The user's names stand, since a checkpoint's can be wrong."""
    if moved := [name for name, own in zip(names, noted, strict=False) if name != own and name in noted]:
        warnings.warn(
            f"--classes makes {moved[0]!r} output {names.index(moved[0])}, and the checkpoint makes it output "
            f"{noted.index(moved[0])}. Leave --classes out to keep the checkpoint's order.",
            stacklevel=3,
        )


def _numbered(outputs: int) -> list[str]:
    warnings.warn("The checkpoint names no classes, so they are numbered from 0. --classes names them.", stacklevel=3)
    return list(map(str, range(outputs)))
