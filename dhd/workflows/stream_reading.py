"""From a stream's images to its learners' outputs, never through the feature cache."""

import copy
import os
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from dhd.data import ImageSet, open_images
from dhd.data.skipping import warn_skipped
from dhd.data.window import Window
from dhd.diagnostics.outputs import Outputs
from dhd.errors import DhdError
from dhd.model.encoder import Encoder
from dhd.model.model import Model


def batches_of(images: Iterable[Any], size: int, window: Window | None, skip_bad: bool) -> Iterator[list[Any]]:
    """Lists of up to `size` readable images or paths. A broken one that is not skipped ends its list, and raises."""
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise DhdError(f"run takes an iterable of images or paths, not {type(images).__name__}. Pass a folder to step.")
    batch: list[Any] = []
    for image in images:
        try:
            open_images([image], window).read(0)
        except DhdError as fault:
            if not skip_bad:
                yield from filter(None, [batch])
                raise
            warn_skipped([fault])
        else:
            # A camera may hand over each frame in the same buffer.
            batch.append(image.detach().clone() if isinstance(image, Tensor) else copy.deepcopy(image))
        del image
        if len(batch) == size:
            yield batch
            batch = []
    yield from filter(None, [batch])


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
