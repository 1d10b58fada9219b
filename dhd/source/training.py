"""Training a new classifier on a labelled source."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import torch

from dhd.data import ImageSet
from dhd.data.batches.augment import PHOTO_KINDS, SMALL_KINDS
from dhd.data.batches.batch import Feed
from dhd.data.images.conversion import Conversion
from dhd.data.images.marks import marks
from dhd.devices import private_draws
from dhd.errors import DhdError
from dhd.methods.settings import Schedule, setting
from dhd.methods.source import SourceTraining
from dhd.model.backbones import DEFAULT_PRETRAINED, LARGEST_SMALL_SIDE, SMALL, pretrained_backbone, small_backbone
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import fresh_network
from dhd.model.tuning import Tuning
from dhd.source.heads import HEAD_LR, HeadPlan
from dhd.source.learning import SourcePlan, keep_marks, learn_source
from dhd.source.split import Split, typical_size
from dhd.source.teaching import taught_network
from dhd.training.identity import data_identity
from dhd.training.loop import fit
from dhd.training.runtime import Runtime

_SMALLEST_INPUT = 28
_EPOCHS = 15
# Unless epochs are given, a run takes 15 of them, within these numbers of steps.
_STEPS = {Tuning.SMALL: (500, 3500), Tuning.FROZEN: (500, 5000), Tuning.FINE_TUNED: (100, 5000)}
_SUSPECT_ERROR, _FEWEST_TO_CHOOSE = 0.05, 30
# With fewer images than this, a net that starts from nothing carries over to few other domains.
_ENOUGH_FOR_THE_SMALL_NET = 2000
_PLAIN = ("affine",)
_TRIAL_STEPS, _TRIAL_PART = 100, 5


@dataclass(frozen=True)
class TrainSettings(Schedule):
    """The source heads are fitted at `head_lr` for `head_epochs`, where 0 means about 5.

    With `teacher`, the network behind a frozen backbone copies a logistic regression, and DINOv2's patch tokens are
    read too. Without it the network learns the labels themselves. `near_copies` is the nearness at which two images
    stay on one side of the split, and with 0 only exact copies are found.
    """

    lr: float = setting(3e-3, frozen=2e-3, fine_tuned=1e-3)
    backbone_rate: float = setting(1.0, fine_tuned=0.02)
    source_batch: int = setting(64, fine_tuned=32, within=(1, 65536))
    head_lr: float = setting(HEAD_LR)
    head_epochs: int = setting(0)
    teacher: bool = setting(False, frozen=True)
    near_copies: float = setting(0.5, within=(0, 1))


@dataclass(frozen=True)
class Blueprint:
    """What the user asked for. None leaves a choice to dhd, and `changes` are to the settings."""

    fine_tune: bool
    epochs: int | None
    changes: Mapping[str, object]
    size: tuple[int, int] | None
    conversion: Conversion
    augment: tuple[str, ...] | None
    scalar_heads: tuple[str, ...]
    memory: int
    seed: int

    def tuning(self, backbone: str) -> Tuning:
        """What is trained of that `backbone`."""
        return Tuning.of(backbone != SMALL, self.fine_tune)

    def settings(self, backbone: str, images: int) -> TrainSettings:
        """For a source of that many `images`."""
        tuning = self.tuning(backbone)
        settings, (fewest, most) = TrainSettings.defaults(tuning).updated(self.changes), _STEPS[tuning]
        settings = replace(settings, teacher=settings.teacher and not tuning.moves_backbone)
        if "target_batch" in self.changes:
            raise DhdError("train has no target. Its batch size is source_batch.")
        if "steps" in self.changes:
            if self.epochs:
                raise DhdError("Give epochs or steps, not both.")
            return settings
        steps = math.ceil((self.epochs or _EPOCHS) * images / settings.source_batch)
        return replace(settings, steps=steps if self.epochs else min(most, max(fewest, steps)))

    def encoder(self, backbone: str, augment: Sequence[str], images: ImageSet) -> Encoder:
        """That `backbone`, pretrained or fresh, at the size that was asked for or that suits the images."""
        if backbone == SMALL:
            parts = small_backbone(self.size or _small_input(typical_size(images)), "colour" in augment)
        else:
            parts = pretrained_backbone(backbone, self.size, patches=self.settings(backbone, 1).teacher)
        return Encoder(*parts[:2], replace(parts[2], **vars(self.conversion)))

    def identity(self, backbones: Sequence[str], split: Split) -> dict[str, object]:
        """What decides the result, by which a checkpoint knows its own run."""
        trained, held, first = split.trained, split.held, backbones[0]
        return {
            **{"verb": "train", "source": data_identity(trained.images, trained.labels, split.classes)},
            **{"held-out images": data_identity(held.images, held.labels.tolist()), "seed": self.seed},
            **{"backbone": first, "second backbone": backbones[1:], "fine-tuning": self.tuning(first).value},
            **{"memory": self.memory, "size": self.size, "augment": self.augment, "source heads": self.scalar_heads},
            **asdict(self.conversion),
            **asdict(self.settings(first, len(trained))),
        }

    def default_backbones(self, images: ImageSet, count: int) -> list[str]:
        """Those to try, in order. A small `count` of small `images` gets the pretrained one first, if it can be had."""
        if max(self.size or typical_size(images)) > LARGEST_SMALL_SIDE:
            return [DEFAULT_PRETRAINED]
        if self.size or self.fine_tune or count >= _ENOUGH_FOR_THE_SMALL_NET:
            return [SMALL]
        try:
            with torch.random.fork_rng([]):
                pretrained_backbone(DEFAULT_PRETRAINED, None)
        except DhdError as error:
            warnings.warn(f"{error}. So the small net is trained, though the images are few for it.", stacklevel=3)
            return [SMALL]
        return [DEFAULT_PRETRAINED, SMALL]


def train_model(backbones: Sequence[str], blueprint: Blueprint, split: Split, runtime: Runtime) -> Model:
    """A model with the first of `backbones`. If that errs much, a later one that halves the error replaces it."""
    trained = marks(split.trained.images)
    attempts = [(name, augment) for name in backbones for augment in _augmentations(name, blueprint)]
    best = _attempt(*attempts[0], blueprint, split, runtime)
    rivals = attempts[1:]
    if rivals and best.encoder.pretrained and not _may_lose(best, *rivals[-1], blueprint, split, runtime):
        rivals = []
    for name, augment in rivals:
        error = best.source.profile.class_error
        if not best.source.profile.held_out or error <= _SUSPECT_ERROR:
            break
        rival = _attempt(name, augment, blueprint, split, runtime)
        other = rival.source.profile.class_error
        if other > min(error / 2, error - (_SUSPECT_ERROR if augment == _PLAIN else 0)):
            continue
        if augment == _PLAIN and not blueprint.augment:
            warnings.warn(
                f"{split.trained.images.origin}: the classes seem to depend on colour or on small details, so the "
                f"small net gets the affine augmentation alone (held-out error {other:.0%}, down from {error:.0%}).",
                stacklevel=3,
            )
        best = rival
    keep_marks(best, trained)
    return best


def _may_lose(
    model: Model, backbone: str, augment: tuple[str, ...], blueprint: Blueprint, split: Split, runtime: Runtime
) -> bool:
    """Whether a rival is worth its minutes. One that would halve `model`'s error comes near that in a short run."""
    error = model.source.profile.class_error
    if error <= _SUSPECT_ERROR or len(split.held) < _FEWEST_TO_CHOOSE:
        return False
    steps = blueprint.settings(backbone, len(split.trained)).steps
    if steps <= _TRIAL_STEPS:
        return True
    short = {**blueprint.changes, "steps": max(_TRIAL_STEPS, steps // _TRIAL_PART), "head_epochs": 1}
    # It leaves no trace in the random numbers or the checkpoint.
    with private_draws(runtime.device):
        trial = _attempt(
            backbone, augment, replace(blueprint, epochs=None, changes=short), split, runtime.keeping(None)
        )
    return trial.source.profile.class_error <= error + _SUSPECT_ERROR


def _augmentations(backbone: str, blueprint: Blueprint) -> list[tuple[str, ...]]:
    if blueprint.augment is not None:
        return [blueprint.augment]
    return [SMALL_KINDS, _PLAIN] if backbone == SMALL else [PHOTO_KINDS]


def _attempt(backbone: str, augment: tuple[str, ...], blueprint: Blueprint, split: Split, runtime: Runtime) -> Model:
    trained, tuning = split.trained, blueprint.tuning(backbone)
    settings = blueprint.settings(backbone, len(trained))
    encoder = blueprint.encoder(backbone, augment, trained.images).to(runtime.device)
    width, unseen = encoder.measure_width(), None
    images = Embedder(encoder, tuning, precision=runtime.precision).prepare(trained.images)
    if settings.teacher:
        network, unseen = taught_network(encoder, images.embeddings(), split, settings, runtime)
    else:
        network = fresh_network(encoder, width, len(split.classes)).to(runtime.device)
        feed = Feed(
            trained.images.origin, tuning.views(network, augment, runtime.device), images.samples, trained.labels
        )
        method = SourceTraining(tuning.trained_part(network), settings, harsh=tuning is not Tuning.FINE_TUNED)
        fit(method, feed, runtime, "Training")
    model = Model.fresh(split.classes, network.eval(), augment)
    record = {"verb": "train", "settings": asdict(settings), "seed": blueprint.seed, "backbone": tuning.value}
    heads = HeadPlan(blueprint.scalar_heads, settings.head_lr, settings.head_epochs)
    learn_source(model, split, SourcePlan(heads, blueprint.memory, record), runtime, images.kept, unseen)
    return model


def _small_input(natural: tuple[int, int]) -> tuple[int, int]:
    """The images' own size, scaled so that the longer side is from 28 to 64 pixels."""
    scale = min(max(*natural, _SMALLEST_INPUT), LARGEST_SMALL_SIDE) / max(natural)
    return max(1, round(natural[0] * scale)), max(1, round(natural[1] * scale))
