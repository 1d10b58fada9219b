"""Reading the looks of a set of images, with an encoder's preprocessing, batches and cache."""

import hashlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dhd.data import ImageSet
from dhd.diagnostics.look import LOOK_WIDTH, look
from dhd.model.encoder import Encoder

# Part of the cache's key. Raise it when `look` changes.
_VERSION = 1


def looks_of(images: ImageSet, encoder: Encoder) -> Tensor:
    """[n, 14] on the CPU. They are cached where embeddings are, so that known images need no decoding."""
    return _Looks(encoder).embed(images, cached=encoder.pretrained)


def looks_and_embeddings(images: ImageSet, encoder: Encoder) -> Iterator[tuple[Tensor, Tensor]]:
    """Both, a batch at a time."""
    if encoder.pretrained:
        looks = looks_of(images, encoder).split(encoder.batch_size)
        yield from zip(looks, encoder.batches(images, cached=True), strict=True)
    else:
        # Decoding is much of a small net's time, so it is done once for both.
        for both in _LooksThenEmbeddings(encoder).batches(images, cached=False):
            yield both[:, :LOOK_WIDTH], both[:, LOOK_WIDTH:].contiguous()


class _Looks(Encoder):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(nn.Identity(), encoder.architecture, encoder.preprocessing)
        self.to(encoder.device)

    def forward(self, pixels: Tensor) -> Tensor:
        return look(pixels)

    def _cache_key(self) -> str:
        return hashlib.sha256(f"{self.preprocessing}look {_VERSION}".encode()).hexdigest()[:32]


class _LooksThenEmbeddings(_Looks):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat([look(pixels), self.encoder(pixels)], 1)
