"""CroDoBo with MixMatch (Berthelot et al., NeurIPS 2019) in place of the peers' confident labels."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dhd.data.batches.batch import Batch
from dhd.methods.registry import register
from dhd.methods.settings import setting
from dhd.methods.streaming.crodobo import Crodobo, CrodoboSettings

_TEMPERATURE, _CONCENTRATION = 0.5, 0.75


@dataclass(frozen=True)
class MixMatchSettings(CrodoboSettings):
    """`mixmatch` says which learners use it. `unlabelled` weighs the squared distance from the guessed labels."""

    mixmatch: str = setting("one", choices=("one", "all"))
    unlabelled: float = setting(7.5)


@register("crodobo-mixmatch")
class MixMatchCrodobo(Crodobo):
    """CroDoBo in which one learner, or all, learn blends of source and target (Yang et al., ECCV 2022, supplement)."""

    Settings = MixMatchSettings
    source = "needed"

    def taught(self, index: int, weak: list[Tensor], strong: Tensor, batch: Batch) -> Tensor:
        if index > 0 and self.settings.mixmatch == "one":
            return super().taught(index, weak, strong, batch)
        guesses = torch.stack(self.others(index, weak)).detach().float().softmax(2).mean(0)
        sharpened = (guesses.log() / _TEMPERATURE).softmax(1)
        source, labels = (part.tensor_split(len(weak))[index] for part in (batch.source, batch.labels))
        inputs = batch.views.weak(torch.cat([source, batch.target]))
        wanted = torch.cat([one_hot(labels, guesses.shape[1]).float(), sharpened])
        # Each row stays nearer to itself than to its partner, so it still counts as labelled or as unlabelled.
        share = float(torch.distributions.Beta(_CONCENTRATION, _CONCENTRATION).sample())
        partners, share = torch.randperm(len(inputs)), min(share, 1 - share)
        logits = self.learners[index](inputs.lerp(inputs[partners], share))
        wanted, split = wanted.lerp(wanted[partners], share), len(labels)
        distance = (logits[split:].softmax(1) - wanted[split:]).square().sum(1).mean()
        return cross_entropy(logits[:split], wanted[:split]) + self.settings.unlabelled * distance
