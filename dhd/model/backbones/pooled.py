"""A Hugging Face vision model reduced to one vector an image."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def _usual(output: Any) -> Tensor:
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    hidden = output.last_hidden_state
    return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


# With patch tokens an embedding has four blocks. The last three count for less, or objects would pay for textures.
PATCH_WEIGHTS = (1.0, 0.5, 0.5, 0.5)
USUAL = "usual"
POOLINGS: dict[str, Callable[[Any], Tensor]] = {
    USUAL: _usual,
    "token_mean": lambda output: output.last_hidden_state.mean(1),
    "separate_class_token": lambda output: getattr(output, "cls_token_value", output.last_hidden_state)[:, 0],
}


class Pooled(nn.Module):
    """The usual `pooling` is the model's pooled output, or else its class token or the mean of its map.

    A `bgr` model gets its channels in that order, and an `unmasked` autoencoder all its patches in theirs. With
    `patches`, the patch tokens' mean follows, and their spread after half and three quarters of the blocks: a small
    defect or a texture shows there, and hardly in the class token.
    """

    def __init__(
        self, model: Any, resized: bool, pooling: str = USUAL, bgr: bool = False, unmasked: bool = False,
        patches: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.model = model
        self.pooling, self.bgr, self.unmasked, self.patches = pooling, bgr, unmasked, patches
        accepted = inspect.signature(model.forward).parameters
        stretch = resized and "interpolate_pos_encoding" in accepted
        self.options = {"interpolate_pos_encoding": True} if stretch else {}

    def forward(self, pixels: Tensor) -> Tensor:
        options: dict[str, Any] = dict(self.options)
        if self.unmasked:
            side = self.model.config.patch_size
            order = torch.arange((pixels.shape[2] // side) * (pixels.shape[3] // side), device=pixels.device)
            options["noise"] = order.float().expand(pixels.shape[0], -1)
        if self.patches:
            options["output_hidden_states"] = True
        output = self.model(pixel_values=pixels.flip(1) if self.bgr else pixels, **options)
        pooled = POOLINGS[self.pooling](output)
        return torch.cat([pooled, *self._of_patches(output)], 1) if self.patches else pooled

    def extra_repr(self) -> str:
        """What is unusual. The printed form is part of the feature cache's key."""
        unusual = {self.pooling: self.pooling != USUAL, "bgr": self.bgr, "unmasked": self.unmasked}
        return ", ".join(name for name, applies in (unusual | {"patches": self.patches}).items() if applies)

    def _of_patches(self, output: Any) -> list[Tensor]:
        blocks = len(output.hidden_states) - 1
        inner = (self.model.layernorm(output.hidden_states[blocks * quarters // 4])[:, 1:] for quarters in (2, 3))
        spreads = [((tokens - tokens.mean(1, keepdim=True)).square().mean(1) + 1e-8).sqrt() for tokens in inner]
        return [output.last_hidden_state[:, 1:].mean(1), *spreads]
