"""What the images around an image say of its class. Neither view counts the image itself.

With unit vectors X and class probabilities q, distances are whitened by XᵀX + I, so that the few strongest
directions, which are often the camera's, do not decide them:

    centres     the cosine to each class's centre (as in SHOT: Liang et al., 2020), once each image has moved towards
                its mutual nearest neighbours (as in NRC: Yang et al., 2021)
    regression  a ridge regression of q on all the other images
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from dhd.opinion.constants import Constants

# Neighbours are sought within blocks of this many images, which keeps the time linear.
_BLOCK = 4096
# Near-duplicates lie within this part of the usual distance to the last of an image's neighbours.
_NEAR = 0.3


class Company:
    """Of images with those unit `directions`, each of which stands for its entry in `counts` [n, 1] of images."""

    def __init__(self, directions: Tensor, counts: Tensor, constants: Constants) -> None:
        if len(directions) < directions.shape[1]:  # Their coordinates in their own span are fewer, and as good.
            directions = torch.linalg.qr(directions.T, mode="r").R.T
        self.directions, self.counts = directions, counts
        root = torch.linalg.cholesky(directions.T @ directions + torch.eye(directions.shape[1]))
        self._whitened = torch.linalg.solve_triangular(root.T, directions, upper=True, left=False).contiguous()
        self._leverage = self._whitened.square().sum(1, keepdim=True)
        units = functional.normalize(self._whitened)
        self._neighbours = _nearest(units, constants.neighbours)
        # A rare class's nearest neighbours belong to a common one, but they do not return the favour.
        mutual = (self._neighbours[self._neighbours] == torch.arange(len(counts))[:, None, None]).any(2)
        linked = (self._leverage > 0) & (counts == 1) & (len(counts) > 1)  # A mean is where it belongs already.
        self._links = mutual * linked / constants.neighbours
        self._units = functional.normalize(units + constants.smoothing * self.nearest(units))

    def centres(self, classes: Tensor) -> Tensor:
        """[n, classes], as are the `classes`' probabilities."""
        sums = ((self.counts * classes).T @ self._units).T
        dots, own = self._units @ sums, classes * (self._leverage > 0)
        return (dots - own) / ((sums.square().sum(0) - 2 * own * dots + own.square()).relu() + 1).sqrt()

    def regression(self, offsets: Tensor) -> Tensor:
        """For `offsets` [n, classes] from a mean."""
        return (self._whitened @ (offsets.T @ self._whitened).T - self._leverage * offsets) / (1 - self._leverage)

    def nearest(self, values: Tensor) -> Tensor:
        """For any `values` [n, k]. It is less than their mean for an image with few mutual neighbours."""
        return functional.embedding_bag(self._neighbours, values, mode="sum", per_sample_weights=self._links)

    @cached_property
    def groups(self) -> Tensor:
        """For each image, the first image that it is a near-duplicate of, which is mostly itself."""
        distances = 1 - self.directions @ self.directions.T
        usual = distances.kthvalue(min(len(distances), self._neighbours.shape[1] + 1)).values.median()
        near = (distances <= _NEAR**2 * usual + 1e-5).fill_diagonal_(True)
        groups = torch.full((len(near),), -1)
        for index in range(len(near)):
            if groups[index] < 0:
                groups[near[index] & (groups < 0)] = index
        return groups


def alike(first: Tensor, second: Tensor, neighbours: int) -> bool:
    """Whether two spaces' unit directions give the images mostly the same nearest neighbours."""
    ours, theirs = _nearest(first, neighbours), _nearest(second, neighbours)
    return bool(2 * (ours[:, :, None] == theirs[:, None]).sum() > ours.numel())


def _nearest(units: Tensor, count: int) -> Tensor:
    blocks = torch.arange(len(units)).tensor_split(-(-len(units) // _BLOCK))
    count = max(1, min(count, len(units) - 1))
    return torch.cat([at[(units[at] @ units[at].T).fill_diagonal_(-2).topk(count).indices] for at in blocks])
