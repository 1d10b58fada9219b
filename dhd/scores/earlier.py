"""What a stream's vote keeps of the batches that are gone."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

# A sum over fewer images would show them.
_FEWEST_SUMMED = 3
# The sums follow about this many images a class, so that they move on with the domain.
_WINDOW = 50


class EarlierImages(nn.Module):
    """Fading `sums` of each class's embeddings with their `counts`, and how many `images` there were in all."""

    sums: Tensor
    counts: Tensor
    images: Tensor

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        for name, shape in {"sums": (classes, width), "counts": (classes,), "images": ()}.items():
            self.register_buffer(name, torch.zeros(shape))

    def means(self, prior: Tensor, prior_images: float) -> Tensor:
        """Each class's mean, where its `prior` mean stands for that many images."""
        return (prior_images * prior + self.sums.cpu()) / (prior_images + self.counts.cpu()[:, None])

    def add(self, embeddings: Tensor, classes: Tensor) -> None:
        """Count a batch in. A class of which it has few images gets none of them."""
        members = one_hot(classes, len(self.counts)).float()
        members *= members.sum(0) >= _FEWEST_SUMMED
        fading = (1 - 1 / (_WINDOW * len(self.counts))) ** len(classes)
        for total, part in zip(self.buffers(), (members.T @ embeddings, members.sum(0), len(classes)), strict=True):
            total.mul_(fading).add_(torch.as_tensor(part).to(total))
