"""Train a classifier on a labelled source."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from torch import Tensor

from dhd.data import Data, open_labelled
from dhd.data.augment import PHOTO_KINDS, SMALL_KINDS, EmbeddingViews, ImageViews, parse_kinds
from dhd.data.batch import Feed
from dhd.data.preprocessing import Preprocessing, as_pair
from dhd.data.samples import FittedImages
from dhd.data.skipping import check_readable
from dhd.data.window import parse_window
from dhd.devices import seeded
from dhd.errors import DhdError, check_range
from dhd.files import StrPath
from dhd.methods.settings import Regime, Schedule, setting
from dhd.methods.source import SourceTraining
from dhd.model.backbones import DEFAULT_PRETRAINED, LARGEST_SMALL_SIDE, SMALL, pretrained_backbone, small_backbone
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import Network, fresh_network
from dhd.training.checkpoint import open_checkpoint
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd.workflows.identity import data_identity
from dhd.workflows.source import Part, check_classes, complete_model, typical_size
from dhd.workflows.source_heads import HEAD_LR, HeadPlan, scalar_kinds

_SMALLEST_INPUT = 28
_EPOCHS = 15
# Unless epochs are given, a run takes 15 of them, within these numbers of steps.
_STEPS = {Regime.SMALL: (500, 3500), Regime.FROZEN: (500, 5000), Regime.FINE_TUNED: (100, 5000)}
_SUSPECT_ERROR = 0.05


@dataclass(frozen=True)
class TrainSettings(Schedule):
    """The source heads are fitted at `head_lr` for `head_epochs`, where 0 means about 5."""

    lr: float = setting(3e-3, frozen=2e-3, fine_tuned=1e-3)
    backbone_rate: float = setting(1.0, fine_tuned=0.02)
    source_batch: int = setting(64, fine_tuned=32, within=(1, 65536))
    head_lr: float = setting(HEAD_LR)
    head_epochs: int = setting(0)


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
    scalar_heads, window = scalar_kinds(source_heads), parse_window(window)
    data = open_labelled(source, window)
    classes = data.classes
    check_classes(classes, data.images.origin)

    with seeded(seed, runtime.device):
        trained, held = Part.shuffled(data, classes).split()
        natural = shape or typical_size(trained.images)
        backbone = backbone or (SMALL if max(natural) <= LARGEST_SMALL_SIDE else DEFAULT_PRETRAINED)
        regime = Regime.of(backbone != SMALL, fine_tune)
        schedule = _schedule(regime, epochs, settings or {}, len(trained))
        # A frozen backbone reads its training images first, and caches what it has done.
        check_readable(held.images if regime is Regime.FROZEN else data.images)
        heads = HeadPlan(scalar_heads, schedule.head_lr, schedule.head_epochs)
        record = {"verb": "train", "settings": asdict(schedule), "seed": seed, "backbone": regime.value}
        identity = {
            **{"verb": "train", "source": data_identity(trained.images, trained.labels, classes), "seed": seed},
            **{"backbone": backbone, "fine-tuning": regime.value, "memory": memory, "size": shape, "window": window},
            **{"augment": kinds, "source heads": scalar_heads, "precision": precision},
        }
        runtime = runtime.keeping(open_checkpoint(checkpoint, identity | asdict(schedule), resume))

        def train_with(kinds: tuple[str, ...]) -> Model:
            if regime is Regime.SMALL:
                module, architecture, preprocessing = small_backbone(shape or _small_input(natural), "colour" in kinds)
            else:
                module, architecture, preprocessing = pretrained_backbone(backbone, shape)
            encoder = Encoder(module, architecture, replace(preprocessing, window=window))
            network, embeddings = _fit_network(encoder, len(classes), trained, regime, schedule, kinds, runtime)
            return complete_model(
                network,
                classes,
                trained,
                held,
                embeddings,
                heads=heads,
                memory=memory,
                augment=kinds,
                record=record,
                runtime=runtime,
            )

        if kinds is not None or regime is not Regime.SMALL:
            return train_with(PHOTO_KINDS if kinds is None else kinds)
        model = train_with(SMALL_KINDS)
        if model.profile.held_out and model.profile.class_error > _SUSPECT_ERROR:
            return _better(model, train_with(("affine",)), data.images.origin)
        return model


def _parse_size(size: int | tuple[int, int] | str | None) -> tuple[int, int] | None:
    if isinstance(size, str):
        sides = re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", size)
        if not sides:
            raise DhdError(f"size is a height and a width such as 224x224, not {size!r}.")
        size = int(sides[1]), int(sides[2] or sides[1])
    return None if size is None else Preprocessing(as_pair(size)).shape


def _small_input(natural: tuple[int, int]) -> tuple[int, int]:
    """The images' own size, scaled so that the longer side is from 28 to 64 pixels."""
    scale = min(max(*natural, _SMALLEST_INPUT), LARGEST_SMALL_SIDE) / max(natural)
    return max(1, round(natural[0] * scale)), max(1, round(natural[1] * scale))


def _schedule(regime: Regime, epochs: int | None, changes: Mapping[str, object], images: int) -> TrainSettings:
    schedule, (fewest, most) = TrainSettings.defaults(regime).updated(changes), _STEPS[regime]
    if "target_batch" in changes:
        raise DhdError("train has no target. Its batch size is source_batch.")
    if "steps" in changes:
        if epochs:
            raise DhdError("Give epochs or steps, not both.")
        return schedule
    steps = math.ceil((epochs or _EPOCHS) * images / schedule.source_batch)
    return replace(schedule, steps=steps if epochs else min(most, max(fewest, steps)))


def _fit_network(
    encoder: Encoder,
    classes: int,
    trained: Part,
    regime: Regime,
    schedule: Schedule,
    kinds: tuple[str, ...],
    runtime: Runtime,
) -> tuple[Network, Tensor | None]:
    """The trained network, and the source's embeddings if the backbone is frozen."""
    encoder.to(runtime.device)
    network = fresh_network(encoder, encoder.measure_width(), classes).to(runtime.device)
    origin = trained.images.origin
    if regime is Regime.FROZEN:
        embeddings = encoder.embed_together(trained.images, cached=True)
        feed = Feed(origin, EmbeddingViews(runtime.device), embeddings, trained.labels)
        fit(SourceTraining(network.on_embeddings(), schedule, harsh=True), feed, runtime, "Training")
        return network, embeddings
    images = FittedImages(trained.images, encoder.preprocessing)
    feed = Feed(origin, ImageViews(kinds, runtime.device), images, trained.labels)
    fit(SourceTraining(network, schedule, harsh=regime is Regime.SMALL), feed, runtime, "Training")
    return network, None


def _better(usual: Model, warped_only: Model, origin: str) -> Model:
    """The second, if the default augmentation clearly hides the classes on held-out source images."""
    error, plain_error = usual.profile.class_error, warped_only.profile.class_error
    if plain_error > min(error / 2, error - _SUSPECT_ERROR):
        return usual
    warnings.warn(
        f"{origin}: the classes seem to depend on colour or on small details, so only the affine augmentation "
        f"is used (held-out error {plain_error:.0%}, against {error:.0%} with the default kinds).",
        stacklevel=3,
    )
    return warped_only
