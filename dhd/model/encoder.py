"""The backbone with its normalisation. An `Embedder` brings it images."""

import hashlib

import torch
from torch import Tensor, nn

from dhd.data.batches.preprocessing import Normalise, Preprocessing
from dhd.devices import exact_float32
from dhd.errors import DhdError
from dhd.model.backbones import ATTACHED, SMALL, Architecture
from dhd.model.backbones.pooled import PATCH_WEIGHTS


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
        with exact_float32(pixels.device):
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
    def block_weights(self) -> tuple[float, ...]:
        """How much each of an embedding's equally wide blocks counts."""
        return PATCH_WEIGHTS if getattr(self.backbone, "patches", False) else (1.0,)

    def emphasis(self, width: int) -> Tensor:
        """How much each of an embedding's `width` entries counts, once they are standardised."""
        return torch.tensor(self.block_weights).repeat_interleave(width // len(self.block_weights))

    def telling(self, embeddings: Tensor, features: Tensor) -> Tensor:
        """Whichever says more of how alike images are. A pretrained backbone knows more than the task needs."""
        return embeddings if self.pretrained else features

    @torch.no_grad()
    def measure_width(self) -> int:
        """The width of an embedding, found by a trial that also shows that the size suits the backbone."""
        height, width = self.preprocessing.shape
        try:
            return self(torch.zeros(2, 3, height, width, device=self.device)).shape[1]
        except (RuntimeError, ValueError, AssertionError, TypeError) as error:
            raise DhdError(f"{self.architecture.name}: does not run on {height}x{width} images ({error})") from error

    def digest(self) -> str:
        """Of all that decides an image's embedding."""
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
