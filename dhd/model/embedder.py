"""The one way from images to embeddings: decoding, batching, precision and the cache."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhd import processes
from dhd.cluster import Cluster
from dhd.data import ImageSet
from dhd.data.batches.samples import FittedImages, Samples
from dhd.data.cache import EmbeddingCache
from dhd.data.images.ahead import ahead, decoded
from dhd.data.images.decoding import least_side
from dhd.data.images.stretches import Work, in_stretches
from dhd.drift.pixel_statistics import pixel_statistics
from dhd.model.arithmetic import Embedding, computing_in, faster_arithmetics, first_faithful
from dhd.model.encoder import Encoder
from dhd.model.memory import Memory
from dhd.model.portable import portable
from dhd.model.tuning import Tuning
from dhd.precision import AUTO, BF16, FP32, check_precision
from dhd.progress import track

# A batch of about this many pixels keeps a CPU's activations in its cache.
_BATCH_PIXELS = {"cpu": 8 * 224 * 224}
_ACCELERATOR_BATCH_PIXELS = 64 * 224 * 224
_MAX_BATCH, _LOOKED_UP_AT_ONCE, _KEPT_AT_ONCE = 256, 512, 4096
# For fewer images, trying a faster arithmetic would take about as long as it saves.
_FEWEST_TO_HURRY = 16
# The weights of torch's antialiased resize have to fit a GPU's shared memory, which ends at a ratio of about 47.
_MOST_SHRINKING_ON_A_GPU = 30
# Part of the cache's key. Change it when `pixel_statistics` changes.
_PIXEL_STATISTICS_VERSION = 1


class Embedder:
    """Embeds with `encoder`'s present weights. Nothing is kept, in memory or on disk, if `tuning` moves those.

    Without `cached` nothing reaches the disk in any case, as a stream needs. Unless `precision` is "fp32", large JPEG
    files are decoded near the size that is needed, and a frozen backbone may run in a faster arithmetic.
    With a `count` it serves one pass over so many images, which it may be given in parts.
    """

    def __init__(
        self, encoder: Encoder, tuning: Tuning = Tuning.FROZEN, *, cached: bool = True, precision: str = AUTO,
        count: int | None = None,
    ) -> None:  # fmt: skip
        self.encoder, self._keeps, self._count = encoder, not tuning.moves_backbone, count
        # The small net is quicker than the cache.
        self._cached = cached and self._keeps and encoder.pretrained
        self._precision = check_precision(precision)
        self._side = None if precision == FP32 else least_side(encoder.preprocessing.size)
        self._candidates: list[str] = []
        if precision != FP32 and self._keeps and encoder.pretrained:
            self._candidates = faster_arithmetics(encoder) if precision == AUTO else [BF16]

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
        if not isinstance(images, ImageSet):
            return self._read_fitted(images)
        return (embeddings for (embeddings,) in self._read(images, self._embedding(len(images))))

    def embed(self, images: ImageSet | Memory | Samples) -> Tensor:
        """All the embeddings, on the CPU."""
        return torch.cat([batch.cpu() for batch in self.batches(images)])

    def prepare(self, images: ImageSet) -> "Prepared":
        """`images` for a whole run. The processes divide the work of a frozen backbone, so all have to call this."""
        if not self._keeps:
            return Prepared(self, images)
        share = -(-processes.share_of(len(images)) // self.batch_size) * self.batch_size
        own = images.subset(range(len(images))[processes.rank() * share :][:share])
        # A run asks for the pixel statistics next, and then finds them in the cache without decoding again.
        readers = [self._embedding(len(own)), *([self._statistics()] if self._cached else [])]
        parts = processes.collect([embeddings for embeddings, *_ in self._read(own, *readers)])
        batches = [batch for part in parts for batch in part]
        return Prepared(self, images, torch.cat(batches or [torch.empty(0, self.encoder.measure_width())]))

    def fetch(self, images: ImageSet, cluster: Cluster | None) -> None:
        """Have any `cluster` compute what the cache lacks of `images`, so that a pass here finds it all there."""
        if not (cluster and self._cached):
            return
        readers, lacking = (self._embedding(len(images)), self._statistics()), list[int]()
        for start in range(0, len(images), _LOOKED_UP_AT_ONCE):
            indices = range(len(images))[start:][:_LOOKED_UP_AT_ONCE]
            known = [reader.recall(list(ahead(images, images.digest, indices))) for reader in readers]
            lacking += [index for index in indices if any(images.digest(index) not in rows for rows in known)]
        begin = partial(
            _reading, portable(copy.deepcopy(self.encoder).cpu()), cluster.device, self._precision, len(images)
        )
        for places, both in in_stretches(missing := images.subset(lacking), begin, cluster, "Reading images"):
            for reader, rows in zip(readers, both, strict=True):
                reader.caches[0].put(dict(zip(map(missing.digest, places), rows, strict=True)))

    def pixel_statistics(self, images: ImageSet) -> Tensor:
        """Those of all `images`, on the CPU."""
        return torch.cat([statistics for (statistics,) in self._read(images, self._statistics())])

    def with_pixel_statistics(self, images: ImageSet) -> Iterator[list[Tensor]]:
        """Each batch's embeddings and pixel statistics, from one decoding."""
        return self._read(images, self._embedding(len(images)), self._statistics())

    def once(self, images: ImageSet) -> tuple[Tensor, Tensor]:
        """A stream's batch as uint8 images of the network's size, and as inputs of the part that is trained."""
        with torch.inference_mode(False), torch.no_grad():
            exact = torch.cat([*map(self._resized, decoded(images, side=self._side))])
            inputs = self._sent(exact)
            if self._keeps:
                inputs = torch.cat([self._fast(part) for part in inputs.split(self.batch_size)])
            return exact.round().byte().permute(0, 2, 3, 1).contiguous().cpu(), inputs

    @cached_property
    def _fast(self) -> Embedding:
        """A user who asks for bf16 gets it without a trial."""
        if self._candidates and self._precision == BF16:
            return computing_in(self.encoder, BF16)
        return first_faithful(self.encoder, self._candidates)[1]

    def _embedding(self, count: int) -> "_Reader":
        """For a pass over `count` images, unless they are a part of a longer one."""
        return self._new_embedding(count) if self._count is None else self._embedding_of_the_pass

    @cached_property
    def _embedding_of_the_pass(self) -> "_Reader":
        return self._new_embedding(self._count or 0)

    def _new_embedding(self, count: int) -> "_Reader":
        few = self._precision == AUTO and count < _FEWEST_TO_HURRY
        function = self.encoder if few else lambda pixels: self._fast(pixels)
        caches = self._caches(self.encoder.digest(), [] if few else self._candidates) if self._cached else []
        return _Reader(function, caches)

    def _statistics(self) -> "_Reader":
        content = f"{self.encoder.preprocessing}pixel statistics {_PIXEL_STATISTICS_VERSION}"
        return _Reader(pixel_statistics, self._caches(content, []) if self._cached else [])

    def _caches(self, content: str, arithmetics: list[str]) -> list[EmbeddingCache]:
        exact = f"{content} {self.encoder.device.type}"
        own = f"{exact} {self._precision} {arithmetics} {self._side}"
        # An exact result that is already there is the fastest of all.
        return [*map(EmbeddingCache, {FP32: [exact], BF16: [own], AUTO: [own, exact]}[self._precision])]

    def _read(self, images: ImageSet, *readers: "_Reader") -> Iterator[list[Tensor]]:
        size = self.batch_size
        stretch = _LOOKED_UP_AT_ONCE // size * size
        stretches = (range(len(images))[start : start + stretch] for start in range(0, len(images), stretch))
        batches = chain.from_iterable(self._read_stretch(images, indices, readers) for indices in stretches)
        for _ in track(range(0, len(images), size), "Reading images"):
            with torch.no_grad():
                batch = next(batches)
            yield batch

    def _read_stretch(self, images: ImageSet, indices: range, readers: Sequence["_Reader"]) -> Iterator[list[Tensor]]:
        """Looks them all up, and then decodes the missing ones while the backbone works on those before."""
        keys: Sequence[Any] = list(ahead(images, images.digest, indices)) if self._cached else indices
        known = [reader.recall(keys) for reader in readers]
        wanted = {key: index for key, index in zip(keys, indices, strict=True) if any(key not in one for one in known)}
        resized = zip(wanted, map(self._resized, decoded(images, wanted.values(), self._side)), strict=True)
        for start in range(0, len(keys), self.batch_size):
            batch = keys[start : start + self.batch_size]
            pixels = dict(islice(resized, len({key for key in batch if any(key not in one for one in known)})))
            for reader, rows in zip(readers, known, strict=True):
                if missing := [key for key in pixels if key not in rows]:
                    rows |= reader.compute(missing, self._sent(torch.cat([pixels[key] for key in missing])))
            yield [torch.from_numpy(np.stack([rows[key] for key in batch])) for rows in known]

    def _read_fitted(self, samples: Samples) -> Iterator[Tensor]:
        for indices in track(
            torch.arange(len(samples)).split(self.batch_size) if len(samples) else (), "Reading images"
        ):
            with torch.no_grad():
                embeddings = self.encoder(samples[indices].to(self.encoder.device).permute(0, 3, 1, 2).float())
            yield embeddings

    def _resized(self, image: np.ndarray) -> Tensor:
        # One thread that resized every image would keep a GPU waiting.
        device = self.encoder.device if self.encoder.device.type == "cuda" else None
        preprocessing, pixels = self.encoder.preprocessing, torch.from_numpy(image)[None]
        ratios = np.divide(image.shape[:2], preprocessing.size)
        shrinking = ratios.min() if isinstance(preprocessing.size, int) else ratios.max()
        return preprocessing.resize(pixels.to(device) if shrinking <= _MOST_SHRINKING_ON_A_GPU else pixels).to(device)

    def _sent(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.encoder.device, memory_format=torch.channels_last)


def _reading(encoder: Encoder, device: str, precision: str, count: int) -> Work[list[np.ndarray]]:
    read = Embedder(encoder.to(device), cached=False, precision=precision, count=count).with_pixel_statistics
    return lambda images: [torch.cat(batches).numpy() for batches in zip(*read(images), strict=True)]


class _Reader(NamedTuple):
    """A function of resized images, and the caches to ask for its results. It writes to the first."""

    function: Embedding
    caches: list[EmbeddingCache]

    def recall(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        known: dict[bytes, np.ndarray] = {}
        for cache in self.caches:
            known |= cache.get([digest for digest in digests if digest not in known])
        return known

    def compute(self, digests: list[bytes], pixels: Tensor) -> dict[bytes, np.ndarray]:
        rows = dict(zip(digests, self.function(pixels).float().cpu().numpy(), strict=True))
        return self.caches[0].put(rows) if self.caches else rows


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
