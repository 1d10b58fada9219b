"""What `calibrate` adds to a model: a temperature, and the rule that sends images to review."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

NEVER = 1e9
"""A lead that no class has. JSON has no infinity."""


@dataclass(frozen=True)
class Calibration:
    """The rule reads a class's *lead*: its logit minus the largest other one, before the temperature.

    An image goes to review if the best class leads by less than `least_lead`, or if another class has reached its
    entry in `catching_leads`. `error` and `recall` are the promises, each made with that `confidence` on so many
    `images`, of which the share `answered` needed no review.
    """

    temperature: float
    least_lead: float
    catching_leads: dict[str, float]
    error: float | None
    recall: dict[str, float]
    confidence: float
    images: int
    answered: float

    @property
    def promises(self) -> bool:
        """Whether it is more than a temperature."""
        return self.error is not None or bool(self.recall)


class Decision(nn.Module):
    """Logits to calibrated probabilities and whether to review. It is plain torch, and exported as it is."""

    catching_leads: Tensor

    def __init__(self, calibration: Calibration, classes: list[str]) -> None:
        super().__init__()
        self.temperature, self.least_lead = calibration.temperature, calibration.least_lead
        self.register_buffer(
            "catching_leads", torch.tensor([calibration.catching_leads.get(c, NEVER) for c in classes])
        )

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        lead = leads(logits)
        caught = ((lead >= self.catching_leads) & (lead <= 0)).float().amax(1) > 0
        return (logits / self.temperature).softmax(1), (lead.amax(1) < self.least_lead) | caught


def leads(logits: Tensor) -> Tensor:
    """[n, classes]: positive for the predicted class alone."""
    best = logits.topk(2).values
    return logits - torch.where(logits < best[:, :1], best[:, :1], best[:, 1:])
