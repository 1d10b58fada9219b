"""Train a classifier on a labelled source."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from dhd.data import Data, open_labelled
from dhd.data.augment import parse_kinds
from dhd.data.conversion import WHITE, Conversion
from dhd.data.preprocessing import Preprocessing, as_pair
from dhd.data.skipping import check_readable
from dhd.data.window import parse_window
from dhd.devices import seeded
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.model.backbones import SMALL
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.source.heads import HeadPlan, scalar_kinds
from dhd.source.learning import SourcePlan
from dhd.source.split import Part, Split, check_classes
from dhd.source.training import Blueprint, default_backbone, train_model, train_settings
from dhd.training.checkpoint import open_checkpoint
from dhd.training.identity import data_identity
from dhd.training.runtime import Runtime


def train(
    source: Data,
    *,
    backbone: str | None = None,
    fine_tune: bool = False,
    epochs: int | None = None,
    memory: int = 10,
    seed: int = 0,
    size: int | tuple[int, int] | str | None = None,
    augment: str | Iterable[str] | None = None,
    source_heads: str | Iterable[str] = "margin",
    window: str | Sequence[int] | None = None,
    transparency: str = WHITE,
    settings: Mapping[str, object] | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    device: str = "auto",
    precision: str = "fp32",
) -> Model:
    """Train on labelled `source` images, and keep what a later `adapt` needs of them.

    Args:
        source: Labelled images. About a tenth is held out, and each class is trained on equally often.
        backbone: "small", a timm name or a Hugging Face id. The default is "small" for images of up to
            64 pixels a side, and "facebook/dinov2-small" for larger ones.
        fine_tune: Train a pretrained backbone too, in place of computing its features once.
        epochs: Passes over the source. The default is 15, within a range of steps.
        memory: Images a class to keep in the model. With 0 it holds none.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        size: The network's input, as (height, width), "HxW" or one number. It binds every later step.
        augment: The changes that leave the class as it is, of "affine", "flip", "colour", "invert" and
            "erase", or "none". They bind every later step.
        source_heads: Any of "margin", which is always fitted, and "dann" and "cdan", which the methods
            hrn-dann and hrn-cdan need.
        window: The (low, high) range of 16-bit images that becomes 8 bits. It binds every later step.
        transparency: What shows through: "white", "black", or with "ignore" the stored colours. It binds too.
        settings: Changes to `lr`, `backbone_rate`, `weight_decay`, `anneal`, `source_batch`, `steps`, `head_lr`
            and `head_epochs`.
        checkpoint: A file in which to keep the run's progress. Delete it once the model is saved.
        resume: Go on from `checkpoint` if it exists, to the weights of an unbroken run.
        device: A torch device, or "auto".
        precision: "fp32", or "bf16" for mixed precision.
    """
    runtime, shape = Runtime.choose(device, precision), _parse_size(size)
    kinds = None if augment is None else parse_kinds(augment)
    check_range("memory", memory, 0)
    check_range("epochs", 1 if epochs is None else epochs, 1)
    scalar_heads, conversion = scalar_kinds(source_heads), Conversion(parse_window(window), transparency)
    data = open_labelled(source, conversion)
    check_classes(data.classes, data.images.origin)

    with seeded(seed, runtime.device):
        split = Split(data.classes, *Part.shuffled(data, data.classes).split())
        backbone = backbone or default_backbone(split, shape)
        tuning, trained = Tuning.of(backbone != SMALL, fine_tune), split.trained
        schedule = train_settings(tuning, epochs, settings or {}, len(trained))
        # A frozen backbone reads its training images first, and caches what it has done.
        check_readable(data.images if tuning.moves_backbone else split.held.images)
        identity = {
            **{"verb": "train", "source": data_identity(trained.images, trained.labels, split.classes), "seed": seed},
            **{"backbone": backbone, "fine-tuning": tuning.value, "memory": memory, "size": shape},
            **{"augment": kinds, "source heads": scalar_heads, "precision": precision, **asdict(conversion)},
        }
        runtime = runtime.keeping(open_checkpoint(checkpoint, identity | asdict(schedule), resume))
        record = {"verb": "train", "settings": asdict(schedule), "seed": seed, "backbone": tuning.value}
        plan = SourcePlan(HeadPlan(scalar_heads, schedule.head_lr, schedule.head_epochs), memory, record)
        return train_model(Blueprint(backbone, tuning, shape, conversion, kinds), split, schedule, plan, runtime)


def _parse_size(size: int | tuple[int, int] | str | None) -> tuple[int, int] | None:
    if isinstance(size, str):
        sides = re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", size)
        if not sides:
            raise DhdError(f"size is a height and a width such as 224x224, not {size!r}.")
        size = int(sides[1]), int(sides[2] or sides[1])
    return None if size is None else Preprocessing(as_pair(size)).shape
