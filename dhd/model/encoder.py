"""The backbone with its preprocessing: images in, embeddings out, through the cache when frozen."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dhd import processes
from dhd.data import ImageSet
from dhd.data.cache import EmbeddingCache
from dhd.data.preprocessing import Normalise, Preprocessing
from dhd.data.samples import Samples
from dhd.errors import DhdError
from dhd.model.backbones import ATTACHED, SMALL, Architecture
from dhd.progress import track

# A batch of about this many pixels keeps a CPU's activations in its cache.
_BATCH_PIXELS = {"cpu": 8 * 224 * 224}
_ACCELERATOR_BATCH_PIXELS = 64 * 224 * 224
_MAX_BATCH = 256


class Encoder(nn.Module):
    """Float RGB [N, 3, H, W] from 0 to 255, at the network's size, to embeddings [N, width]."""

    def __init__(self, backbone: nn.Module, architecture: Architecture, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.normalise = Normalise(preprocessing)
        self.backbone = backbone
        self.architecture = architecture
        self.preprocessing = preprocessing
        if architecture.library != ATTACHED:
            self.to(memory_format=torch.channels_last)
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backbone(self.normalise(pixels)).reshape(pixels.shape[0], -1)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.normalise.scale.device

    @property
    def pretrained(self) -> bool:
        """Whether the backbone came with weights. Such a one is frozen unless it is fine-tuned."""
        return self.architecture.library != SMALL

    @property
    def batch_size(self) -> int:
        """How many images to embed at once."""
        height, width = self.preprocessing.shape
        pixels = _BATCH_PIXELS.get(self.device.type, _ACCELERATOR_BATCH_PIXELS)
        return max(1, min(_MAX_BATCH, pixels // (height * width)))

    @torch.no_grad()
    def measure_width(self) -> int:
        """The width of an embedding, found by a trial that also shows that the size suits the backbone."""
        height, width = self.preprocessing.shape
        try:
            return self(torch.zeros(2, 3, height, width, device=self.device)).shape[1]
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            raise DhdError(f"{self.architecture.name}: does not run on {height}x{width} images ({error})") from error

    def batches(self, images: ImageSet, *, cached: bool) -> Iterator[Tensor]:
        """The embeddings of `images` in order, a batch at a time."""
        cache = EmbeddingCache(self._cache_key()) if cached else None
        for start in track(range(0, len(images), self.batch_size), "Reading images"):
            indices = range(start, min(start + self.batch_size, len(images)))
            yield self._recall(images, indices, cache) if cache else self._compute(images, indices)

    def embed(self, images: ImageSet, *, cached: bool) -> Tensor:
        """The embeddings of all `images`, on the CPU."""
        return torch.cat([batch.cpu() for batch in self.batches(images, cached=cached)])

    def embed_together(self, images: ImageSet, *, cached: bool) -> Tensor:
        """The same with the work divided among the processes, all of which have to call this."""
        share = -(-processes.share_of(len(images)) // self.batch_size) * self.batch_size
        own = images.subset(range(len(images))[processes.rank() * share :][:share])
        parts = processes.collect([batch.cpu() for batch in self.batches(own, cached=cached)])
        return torch.cat([batch for part in parts for batch in part])

    @torch.no_grad()
    def fitted_batches(self, images: Samples) -> Iterator[Tensor]:
        """The same for uint8 [N, H, W, 3] images that already have the network's size."""
        for indices in torch.arange(len(images)).split(self.batch_size):
            yield self(images[indices].to(self.device).permute(0, 3, 1, 2).float())

    @torch.no_grad()
    def _compute(self, images: ImageSet, indices: Sequence[int]) -> Tensor:
        resized = [self.preprocessing.resize(torch.from_numpy(images.read(index))[None]) for index in indices]
        return self(torch.cat(resized).to(self.device, memory_format=torch.channels_last))

    def _recall(self, images: ImageSet, indices: Sequence[int], cache: EmbeddingCache) -> Tensor:
        digests = [images.digest(index) for index in indices]
        known = cache.get(digests)
        missing = {digest: index for digest, index in zip(digests, indices, strict=True) if digest not in known}
        if missing:
            computed = self._compute(images, list(missing.values())).cpu().numpy()
            known |= cache.put(dict(zip(missing, computed, strict=True)))
        return torch.from_numpy(np.stack([known[digest] for digest in digests]))

    def _cache_key(self) -> str:
        key = hashlib.sha256(f"{self.preprocessing}{self.backbone}".encode())
        if self.architecture.library == ATTACHED:
            key.update(self._behaviour().encode())
        for name, weight in self.backbone.state_dict().items():
            key.update(name.encode())
            key.update(weight.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return key.hexdigest()[:32]

    @torch.no_grad()
    def _behaviour(self) -> str:
        """A few digits of the output for a fixed image, which change when a user edits their `forward`."""
        generator = torch.Generator().manual_seed(0)
        pixels = 255 * torch.rand(1, 3, *self.preprocessing.shape, generator=generator)
        embedding = self(pixels.to(self.device)).cpu()[0]
        projections = torch.randn(3, len(embedding), generator=generator) @ embedding
        return " ".join(f"{value:.2e}" for value in projections)
