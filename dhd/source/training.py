"""Training a new classifier on a labelled source."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dhd.data.augment import PHOTO_KINDS, SMALL_KINDS
from dhd.data.batch import Feed
from dhd.data.conversion import Conversion
from dhd.errors import DhdError
from dhd.methods.settings import Schedule, setting
from dhd.methods.source import SourceTraining
from dhd.model.backbones import DEFAULT_PRETRAINED, LARGEST_SMALL_SIDE, SMALL, pretrained_backbone, small_backbone
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.model import Model
from dhd.model.network import fresh_network
from dhd.model.tuning import Tuning
from dhd.source.heads import HEAD_LR
from dhd.source.learning import SourcePlan, learn_source
from dhd.source.split import Split, typical_size
from dhd.training.loop import fit
from dhd.training.runtime import Runtime

_SMALLEST_INPUT = 28
_EPOCHS = 15
# Unless epochs are given, a run takes 15 of them, within these numbers of steps.
_STEPS = {Tuning.SMALL: (500, 3500), Tuning.FROZEN: (500, 5000), Tuning.FINE_TUNED: (100, 5000)}
_SUSPECT_ERROR = 0.05


@dataclass(frozen=True)
class TrainSettings(Schedule):
    """The source heads are fitted at `head_lr` for `head_epochs`, where 0 means about 5."""

    lr: float = setting(3e-3, frozen=2e-3, fine_tuned=1e-3)
    backbone_rate: float = setting(1.0, fine_tuned=0.02)
    source_batch: int = setting(64, fine_tuned=32, within=(1, 65536))
    head_lr: float = setting(HEAD_LR)
    head_epochs: int = setting(0)


def train_settings(tuning: Tuning, epochs: int | None, changes: Mapping[str, object], images: int) -> TrainSettings:
    """With a user's `changes`, for a source of that many `images`."""
    settings, (fewest, most) = TrainSettings.defaults(tuning).updated(changes), _STEPS[tuning]
    if "target_batch" in changes:
        raise DhdError("train has no target. Its batch size is source_batch.")
    if "steps" in changes:
        if epochs:
            raise DhdError("Give epochs or steps, not both.")
        return settings
    steps = math.ceil((epochs or _EPOCHS) * images / settings.source_batch)
    return replace(settings, steps=steps if epochs else min(most, max(fewest, steps)))


@dataclass(frozen=True)
class Blueprint:
    """The network to train. `size` and `augment` are the user's, or None."""

    backbone: str
    tuning: Tuning
    size: tuple[int, int] | None
    conversion: Conversion
    augment: tuple[str, ...] | None

    def encoder(self, split: Split, augment: tuple[str, ...]) -> Encoder:
        """A new one."""
        if self.backbone == SMALL:
            size = self.size or _small_input(typical_size(split.trained.images))
            module, architecture, preprocessing = small_backbone(size, "colour" in augment)
        else:
            module, architecture, preprocessing = pretrained_backbone(self.backbone, self.size)
        return Encoder(module, architecture, replace(preprocessing, **vars(self.conversion)))


def default_backbone(split: Split, size: tuple[int, int] | None) -> str:
    """The small net for small images."""
    return SMALL if max(size or typical_size(split.trained.images)) <= LARGEST_SMALL_SIDE else DEFAULT_PRETRAINED


def train_model(blueprint: Blueprint, split: Split, settings: Schedule, plan: SourcePlan, runtime: Runtime) -> Model:
    """A whole model. The small net is trained again with less augmentation if the default seems to hide the classes."""
    tuning, trained = blueprint.tuning, split.trained

    def train_with(augment: tuple[str, ...]) -> Model:
        encoder = blueprint.encoder(split, augment).to(runtime.device)
        network = fresh_network(encoder, encoder.measure_width(), len(split.classes)).to(runtime.device)
        images = Embedder(encoder, tuning).prepare(trained.images)
        feed = Feed(trained.images.origin, tuning.views(augment, runtime.device), images.samples, trained.labels)
        method = SourceTraining(tuning.trained_part(network), settings, harsh=tuning is not Tuning.FINE_TUNED)
        fit(method, feed, runtime, "Training")
        model = Model(split.classes, network.eval(), augment=augment)
        learn_source(model, split, plan, runtime, images.kept)
        return model

    if blueprint.augment is not None or tuning is not Tuning.SMALL:
        return train_with(PHOTO_KINDS if blueprint.augment is None else blueprint.augment)
    model = train_with(SMALL_KINDS)
    if model.profile.held_out and model.profile.class_error > _SUSPECT_ERROR:
        return _better(model, train_with(("affine",)), trained.images.origin)
    return model


def _small_input(natural: tuple[int, int]) -> tuple[int, int]:
    """The images' own size, scaled so that the longer side is from 28 to 64 pixels."""
    scale = min(max(*natural, _SMALLEST_INPUT), LARGEST_SMALL_SIDE) / max(natural)
    return max(1, round(natural[0] * scale)), max(1, round(natural[1] * scale))


def _better(usual: Model, warped_only: Model, origin: str) -> Model:
    """The second, if the default augmentation clearly hides the classes on held-out source images."""
    error, plain_error = usual.profile.class_error, warped_only.profile.class_error
    if plain_error > min(error / 2, error - _SUSPECT_ERROR):
        return usual
    warnings.warn(
        f"{origin}: the classes seem to depend on colour or on small details, so only the affine augmentation "
        f"is used (held-out error {plain_error:.0%}, against {error:.0%} with the default kinds).",
        stacklevel=4,
    )
    return warped_only
