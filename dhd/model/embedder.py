"""The one way from images to embeddings: decoding, batching and the cache."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from dhd import processes
from dhd.data import ImageSet
from dhd.data.cache import EmbeddingCache
from dhd.data.samples import FittedImages, Samples
from dhd.diagnostics.drift.pixel_statistics import pixel_statistics
from dhd.model.encoder import Encoder
from dhd.model.memory import Memory
from dhd.model.tuning import Tuning
from dhd.progress import track

# A batch of about this many pixels keeps a CPU's activations in its cache.
_BATCH_PIXELS = {"cpu": 8 * 224 * 224}
_ACCELERATOR_BATCH_PIXELS = 64 * 224 * 224
_MAX_BATCH, _KEPT_AT_ONCE = 256, 4096
# Part of the cache's key. Change it when `pixel_statistics` changes.
_PIXEL_STATISTICS_VERSION = 1

_Reader = tuple[Callable[[Tensor], Tensor], EmbeddingCache | None]


class Embedder:
    """Embeds with `encoder`'s present weights. Nothing is kept, in memory or on disk, if `tuning` moves those.

    Without `cached` nothing reaches the disk in any case, as a stream needs.
    """

    def __init__(self, encoder: Encoder, tuning: Tuning = Tuning.FROZEN, *, cached: bool = True) -> None:
        self.encoder, self._keeps = encoder, not tuning.moves_backbone
        # The small net is quicker than the cache.
        self._cached = cached and self._keeps and encoder.pretrained

    @property
    def batch_size(self) -> int:
        """How many images are embedded at once."""
        height, width = self.encoder.preprocessing.shape
        pixels = _BATCH_PIXELS.get(self.encoder.device.type, _ACCELERATOR_BATCH_PIXELS)
        return max(1, min(_MAX_BATCH, pixels // (height * width)))

    def batches(self, images: ImageSet | Memory | Samples) -> Iterator[Tensor]:
        """The embeddings in order, a batch at a time. `Samples` are uint8 images of the network's size."""
        if isinstance(images, Memory):
            stored = images.embeddings if self._keeps else None
            return self.batches(images.images) if stored is None else iter([stored])
        return (embeddings for (embeddings,) in self._read(images, self._embedding()))

    def embed(self, images: ImageSet | Memory | Samples) -> Tensor:
        """All the embeddings, on the CPU."""
        return torch.cat([batch.cpu() for batch in self.batches(images)])

    def prepare(self, images: ImageSet) -> "Prepared":
        """`images` for a whole run. The processes divide the work of a frozen backbone, so all have to call this."""
        if not self._keeps:
            return Prepared(self, images)
        share = -(-processes.share_of(len(images)) // self.batch_size) * self.batch_size
        own = images.subset(range(len(images))[processes.rank() * share :][:share])
        parts = processes.collect([batch.cpu() for batch in self.batches(own)])
        batches = [batch for part in parts for batch in part]
        return Prepared(self, images, torch.cat(batches or [torch.empty(0, self.encoder.measure_width())]))

    def pixel_statistics(self, images: ImageSet) -> Tensor:
        """Those of all `images`, on the CPU."""
        return torch.cat([statistics.cpu() for (statistics,) in self._read(images, self._statistics())])

    def with_pixel_statistics(self, images: ImageSet) -> Iterator[list[Tensor]]:
        """Each batch's embeddings and pixel statistics, from one decoding."""
        return self._read(images, self._embedding(), self._statistics())

    def once(self, images: ImageSet) -> tuple[Tensor, Tensor]:
        """A stream's batch as uint8 images of the network's size, and as inputs of the part that is trained."""
        with torch.inference_mode(False), torch.no_grad():
            exact = torch.cat([self._resized(images, index) for index in range(len(images))])
            inputs = self._sent(exact)
            if self._keeps:
                inputs = torch.cat([self.encoder(part) for part in inputs.split(self.batch_size)])
            return exact.round().byte().permute(0, 2, 3, 1).contiguous(), inputs

    def _embedding(self) -> _Reader:
        return self.encoder, EmbeddingCache(self.encoder.digest()) if self._cached else None

    def _statistics(self) -> _Reader:
        key = hashlib.sha256(
            f"{self.encoder.preprocessing}pixel statistics {_PIXEL_STATISTICS_VERSION}".encode()
        ).hexdigest()[:32]
        return pixel_statistics, EmbeddingCache(key) if self._cached else None

    def _read(self, images: ImageSet | Samples, *readers: _Reader) -> Iterator[list[Tensor]]:
        for start in track(range(0, len(images), self.batch_size), "Reading images"):
            yield self._read_batch(images, range(start, min(start + self.batch_size, len(images))), readers)

    @torch.no_grad()
    def _read_batch(self, images: ImageSet | Samples, indices: range, readers: Sequence[_Reader]) -> list[Tensor]:
        if not isinstance(images, ImageSet):
            pixels = images[torch.tensor(indices)].to(self.encoder.device).permute(0, 3, 1, 2).float()
            return [function(pixels) for function, _ in readers]
        resized = cache(lambda index: self._resized(images, index))

        def recall(function: Callable[[Tensor], Tensor], store: EmbeddingCache | None) -> Tensor:
            if store is None:
                return function(self._sent(torch.cat([*map(resized, indices)])))
            digests = [images.digest(index) for index in indices]
            known = store.get(digests)
            if missing := {digest: at for digest, at in zip(digests, indices, strict=True) if digest not in known}:
                computed = function(self._sent(torch.cat([*map(resized, missing.values())])))
                known |= store.put(dict(zip(missing, computed.cpu().numpy(), strict=True)))
            return torch.from_numpy(np.stack([known[digest] for digest in digests]))

        return [recall(*reader) for reader in readers]

    def _resized(self, images: ImageSet, index: int) -> Tensor:
        return self.encoder.preprocessing.resize(torch.from_numpy(images.read(index))[None])

    def _sent(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.encoder.device, memory_format=torch.channels_last)


@dataclass(frozen=True)
class Prepared:
    """Images for a run to hold in place of their embeddings. Iterating gives those, always by the present weights.

    `kept` are the embeddings of a frozen backbone, which are computed once.
    """

    embedder: Embedder
    images: ImageSet
    kept: Tensor | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[Tensor]:
        return self.embedder.batches(self.images) if self.kept is None else iter(self.kept.split(_KEPT_AT_ONCE))

    def first(self, count: int) -> "Prepared":
        """The first `count` of them at most."""
        images = self.images.subset(range(min(len(self), count)))
        return replace(self, images=images, kept=None if self.kept is None else self.kept[:count])

    def embeddings(self) -> Tensor:
        """All at once, on the CPU."""
        return torch.cat([batch.cpu() for batch in self])

    @cached_property
    def samples(self) -> Samples:
        """What training batches are drawn from: the embeddings if they are kept, and else the images."""
        return FittedImages(self.images, self.embedder.encoder.preprocessing) if self.kept is None else self.kept

    def as_trained_on(self) -> Iterator[Tensor]:
        """The embeddings of `samples`, which spares decoding the images again."""
        return self.embedder.batches(self.samples) if self.kept is None else iter(self)

    @cached_property
    def pixel_statistics(self) -> Tensor:
        """Those of each image, which no training changes."""
        return self.embedder.pixel_statistics(self.images)
