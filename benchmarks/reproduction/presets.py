"""The protocols: dhd's defaults, the paper's own, and the paper's cut to what a CPU can do on the digits."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.accuracy.studies import RESNET, SMALL
from benchmarks.reproduction.domains import DIGITS


@dataclass(frozen=True)
class Preset:
    """`train` goes to `dhd.train`, and `settings` to `dhd.adapt`.

    With `whole_memory` all ten images a class are replayed, and none is kept aside as a check image.
    """

    name: str
    photo_backbone: str
    fine_tune: bool = False
    whole_memory: bool = False
    train: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def backbone(self, domain: str) -> str:
        """That of a source domain's model."""
        return SMALL if domain in DIGITS else self.photo_backbone

    @property
    def caption(self) -> str:
        """What a table of photographs has to say about its backbone."""
        return f"`{self.photo_backbone}`, {'fine-tuned' if self.fine_tune else 'frozen'}"


# Appendix C: Adam, which is AdamW without decay, at one constant rate for all layers. It names no augmentation.
_ADAM = {"lr": 1e-3, "backbone_rate": 1.0, "weight_decay": 0.0, "anneal": False}
_PAPER = Preset(
    "paper",
    "resnet50.tv_in1k",
    fine_tune=True,
    whole_memory=True,
    train={"epochs": 15, "augment": "none", "settings": {**_ADAM, "head_lr": 1e-4, "head_epochs": 5}},
    settings=_ADAM,
)
_SHORT = replace(_PAPER, name="paper-short", train={**_PAPER.train, "epochs": 2}, settings={**_ADAM, "steps": 400})

# As in the paper, the source model learns the labels themselves, on a plain random split.
_DEFAULTS = Preset("defaults", RESNET, train={"settings": {"teacher": False, "near_copies": 0}})

PRESETS = {preset.name: preset for preset in (_DEFAULTS, _PAPER, _SHORT)}
