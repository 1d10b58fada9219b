"""How a source model is made, and what every method that adapts it is held to."""

from dataclasses import dataclass, field, replace
from typing import Any

from dhd.model.backbones import DEFAULT_PRETRAINED, SMALL


@dataclass(frozen=True)
class Protocol:
    """`train` goes to `dhd.train`, and `settings` to every method.

    With `whole_memory` all ten images a class are replayed, and none is kept aside as a check image. With `held_out`
    a fifth of the source only scores forgetting. With `one_source` all seeds share the source model of seed 0.
    """

    name: str
    backbone: str
    fine_tune: bool = False
    precision: str = "auto"
    whole_memory: bool = False
    held_out: bool = False
    one_source: bool = False
    train: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def holding_out(self) -> "Protocol":
        """The same, on four fifths of the source."""
        return replace(self, name=f"{self.name}-held-out", held_out=True)


# Appendix C: Adam, which is AdamW without decay, at one constant rate for all layers. It names no augmentation.
_ADAM = {"lr": 1e-3, "backbone_rate": 1.0, "weight_decay": 0.0, "anneal": False}
_AS_PUBLISHED = {"epochs": 15, "augment": "none", "settings": {**_ADAM, "head_lr": 1e-4, "head_epochs": 5}}

PAPER = Protocol("paper", "resnet50.tv_in1k", fine_tune=True, whole_memory=True, train=_AS_PUBLISHED, settings=_ADAM)
PLAIN_DIGITS = Protocol(
    "plain-digits", SMALL, whole_memory=True,
    train={**_AS_PUBLISHED, "epochs": 2, "source_heads": "dann,cdan"}, settings={**_ADAM, "steps": 400},
)  # fmt: skip
FINE_TUNED = Protocol(
    "fine-tuned", "resnet18.a1_in1k", fine_tune=True, precision="bf16", whole_memory=True, held_out=True,
    train={"size": 96, "steps": 250, "settings": {"backbone_rate": 0.3, "near_copies": 0}},
    settings={"steps": 200, "source_batch": 16, "target_batch": 16, "lr": 1e-3, "backbone_rate": 0.1},
)  # fmt: skip
# As in the paper, the source model learns the labels themselves, on a plain random split.
FROZEN = Protocol(
    "frozen", "resnet50.a1_in1k", whole_memory=True, train={"settings": {"teacher": False, "near_copies": 0}}
)

# These two are what `dhd train` makes unasked.
DIGITS = Protocol("digits", SMALL, one_source=True, train={"source_heads": "dann,cdan"})
PHOTOS = Protocol("photos", DEFAULT_PRETRAINED, one_source=True)
