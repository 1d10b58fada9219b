"""Train a classifier on a labelled source."""

import warnings
from collections.abc import Iterable, Mapping, Sequence

from dhd.data import Data, open_labelled
from dhd.data.batches.augment import parse_kinds
from dhd.data.batches.sizes import parse_shape
from dhd.data.images.conversion import WHITE, Conversion
from dhd.data.images.skipping import check_readable
from dhd.data.images.window import parse_window
from dhd.data.sets.claims import check_paths
from dhd.devices import seeded
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.model.backbones import SMALL
from dhd.model.model import Model
from dhd.source.heads import scalar_kinds
from dhd.source.split import Split, check_classes
from dhd.source.training import Blueprint, train_model
from dhd.training.checkpoint import open_checkpoint, stopped_identity
from dhd.training.runtime import Runtime


def train(
    source: Data,
    *,
    validation: Data | None = None,
    backbone: str | None = None,
    fine_tune: bool = False,
    epochs: int | None = None,
    steps: int | None = None,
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
    precision: str = "auto",
) -> Model:
    """Train on labelled `source` images, and keep what a later `adapt` needs of them.

    Args:
        source: Labelled images. Each class is trained on equally often.
        validation: Labelled source images to hold out. The default is a tenth of `source`, with its near copies.
        backbone: "small", a timm name or a Hugging Face id. The default is "facebook/dinov2-small", and "small"
            for images of up to 64 pixels a side if there are 2,000 of them or if it does better on held-out ones.
        fine_tune: Train a pretrained backbone too, in place of computing its features once.
        epochs: Passes over the source. The default is 15, within a range of steps.
        steps: The number of updates, in place of `epochs`.
        memory: Images a class to keep in the model. With 0 it holds none.
        seed: The same seed, data and number of threads give the same weights on a CPU.
        size: The network's input, as (height, width), "HxW" or one number. It binds every later step.
        augment: The changes that leave the class as it is, of "affine", "flip", "colour", "invert" and
            "erase", or "none". They bind every later step.
        source_heads: Any of "margin", which is always fitted, and "dann" and "cdan", which the methods
            hrn-dann and hrn-cdan need.
        window: The (low, high) range of 16-bit images that becomes 8 bits. It binds every later step.
        transparency: What shows through: "white", "black", or with "ignore" the stored colours. It binds too.
        settings: Changes to `lr`, `backbone_rate`, `weight_decay`, `anneal`, `source_batch`, `steps`, `head_lr`,
            `head_epochs`, `teacher` and `near_copies`.
        checkpoint: A file in which to keep the run's progress. Delete it once the model is saved.
        resume: Go on from `checkpoint` if it exists, to the weights of an unbroken run.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16" for mixed precision.
    """
    check_paths(data=[source, validation], files=[checkpoint])
    check_range("memory", memory, 0)
    check_range("epochs", 1 if epochs is None else epochs, 1)
    runtime, stopped = Runtime.choose(device, precision), stopped_identity(checkpoint, resume)
    # A stopped run keeps what was chosen for it. Version 1 had neither a teacher nor near copies.
    kept = {name: stopped.get(name, 0) for name in ("teacher", "near_copies") if stopped}
    conversion = Conversion(parse_window(window), transparency)
    kinds = None if augment is None else parse_kinds(augment)
    changes = {**kept, **(settings or {}), **({} if steps is None else {"steps": steps})}
    shape = parse_shape(size)
    blueprint = Blueprint(
        fine_tune, epochs, changes, shape, conversion, kinds,
        scalar_kinds(source_heads), memory, seed,
    )  # fmt: skip
    nearness, data = blueprint.settings(SMALL, 1).near_copies, open_labelled(source, conversion)
    check_classes(data.classes, data.images.origin)

    with seeded(seed, runtime.device):
        if validation is None:
            split = Split.drawn(data, nearness)
        else:
            split = Split.given(data, open_labelled(validation, conversion), data.classes)
            if not len(split.held):
                raise DhdError(
                    f"{split.held.images.origin}: has no image that the source lacks, so it validates nothing."
                )
            if absent := [name for at, name in enumerate(split.classes) if at not in split.held.labels]:
                warnings.warn(
                    f"{split.held.images.origin}: lacks {len(absent)} class(es), such as {absent[0]!r}.", stacklevel=2
                )
            check_readable(split.held.images)
        if backbone or "backbone" in stopped:
            backbones = [backbone] if backbone else [stopped["backbone"], *stopped.get("second backbone", [])]
        else:
            backbones = blueprint.default_backbones(split.trained.images, len(data.labels))
        identity = {**blueprint.identity(backbones, split), "precision": runtime.step_precision}
        return train_model(backbones, blueprint, split, runtime.keeping(open_checkpoint(checkpoint, identity, resume)))
