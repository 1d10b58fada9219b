"""From a stream's images to its learners' outputs, never through the feature cache."""

import torch
from torch import Tensor

from dhd.data import ImageSet
from dhd.diagnostics.outputs import Outputs
from dhd.model.encoder import Encoder
from dhd.model.model import Model


def read_batch(images: ImageSet, encoder: Encoder, frozen: bool) -> tuple[Tensor, Tensor]:
    """uint8 pixels at the network's size, and the learners' inputs, which are embeddings if the backbone is `frozen`.

    They are ordinary tensors, whatever mode the caller is in.
    """
    resize = encoder.preprocessing.resize
    with torch.inference_mode(False), torch.no_grad():
        exact = torch.cat([resize(torch.from_numpy(images.read(index))[None]) for index in range(len(images))])
        inputs = exact.to(encoder.device, memory_format=torch.channels_last)
        pixels = exact.round().byte().permute(0, 2, 3, 1).contiguous()
        if frozen:
            inputs = torch.cat([encoder(part) for part in inputs.split(encoder.batch_size)])
        return pixels, inputs


@torch.no_grad()
def learners_outputs(model: Model, inputs: Tensor, frozen: bool) -> tuple[Tensor, Outputs]:
    """The learners' mean logits, and the first one's outputs."""
    outputs = model.observe([inputs if frozen else model.encoder(inputs)])
    logits = sum((peer(inputs).cpu() for peer in model.peers), outputs.logits)
    return logits / (1 + len(model.peers)), outputs
