"""What a Hugging Face model's own processor and pooling do, found by running them."""

from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from dhd.model.backbones.fetched import agree


class Scaling(NamedTuple):
    """The mean and deviation of red, green and blue on the scale 0 to 1, and whether blue goes in first."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool


def processed(processor: Any, image: Image.Image) -> Tensor:
    """The model's input for the whole of `image`, which dhd never crops."""
    return processor(images=image, do_resize=False, do_center_crop=False, return_tensors="pt")["pixel_values"]


def measure_scaling(processor: Any, shape: tuple[int, int]) -> Scaling:
    """Its `image_mean` and `image_std` are not all that a processor applies, so plain colours go through it."""
    black, white, red = (
        processed(processor, Image.new("RGB", shape[::-1], name)) for name in ("black", "white", "red")
    )
    if black.shape != (1, 3, *shape):
        raise ValueError(f"its processor gives an input of shape {list(black.shape)}, and not one RGB image")
    bgr = bool((red - black)[0, :, 0, 0].abs().argmax() == 2)
    low, high = ((colour.flip(1) if bgr else colour)[0, :, 0, 0].double() for colour in (black, white))
    std = 1 / (high - low)
    mean = -low * std
    # The stated numbers are the same without the rounding, where they are all there is to it.
    stated = [getattr(processor, name, None) for name in ("image_mean", "image_std")]
    if all(isinstance(three, list | tuple) for three in stated) and agree(
        torch.tensor(stated), torch.stack([mean, std])
    ):
        return Scaling(tuple(processor.image_mean), tuple(processor.image_std), bgr)
    return Scaling(_rounded(mean), _rounded(std), bgr)


def own_pooling(model: Any, output: Any) -> Tensor:
    """The model's pooled output, or else what the library's classifier would be given, or else its class token."""
    from transformers import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, AutoModelForImageClassification

    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    if type(model.config) in MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        with torch.device("meta"):
            classifier = AutoModelForImageClassification.from_config(model.config)
        # With no layer left, its logits are the pooled features.
        for name, layer in list(classifier.named_children()):
            setattr(classifier, name, _Giving(output) if layer is classifier.base_model else nn.Identity())
        if (logits := classifier.eval()(pixel_values=torch.empty(1, 3, 1, 1)).logits) is not None:
            return logits
    elif any(name.endswith("cls_token") for name, _ in model.named_parameters()):
        return output.last_hidden_state[:, 0]
    raise ValueError("it comes without a way to make one vector an image. Use dhd.attach")


class _Giving(nn.Module):
    def __init__(self, output: Any) -> None:
        super().__init__()
        self.output = output

    def forward(self, *_: Any, **__: Any) -> Any:
        return self.output


def _rounded(values: Tensor) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") + 0.0 for value in values.tolist())
