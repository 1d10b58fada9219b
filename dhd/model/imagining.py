"""A stand-in for a source that was never seen, for a run to hold on to. It is never stored or shown."""

import torch
from torch import Tensor

from dhd.model.network import Network
from dhd.model.profile import ClassStatistics

# A classifier is surer of its source than of a target.
_SURER = 1.5
_CLASSES_AT_ONCE = 512


def imagined_source(network: Network, embeddings: Tensor) -> ClassStatistics:
    """Each class lies from the target's centre in the direction that raises its logit, with the target's spread.

    Replaying that keeps an adapter from changing the answers away from the target, and for classes that it lacks.
    """
    heads, device = network.on_embeddings(), next(network.classifier.parameters(), embeddings).device
    embeddings = embeddings.detach().to(device)
    centre = embeddings.mean(0)
    with torch.no_grad():
        logits = heads(embeddings)
    classes = torch.arange(logits.shape[1], device=device)
    slopes = torch.cat([_slopes(heads, centre, some) for some in classes.split(_CLASSES_AT_ONCE)])
    # Each class is to lead by more than the target's images usually do, even if it is far behind at the centre.
    wanted = _SURER * _leads(logits, logits.argmax(1)).mean()
    steps = (wanted - _leads(logits.mean(0).expand(len(classes), -1), classes)).clamp(min=0)
    means = centre + steps[:, None] * slopes / slopes.square().sum(1, keepdim=True).clamp(min=1e-12)
    spread = embeddings.std(0, correction=0).expand_as(means)
    return ClassStatistics(means.cpu(), spread.cpu(), torch.ones(len(classes), dtype=torch.long))


def _leads(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.gather(1, classes[:, None])[:, 0] - logits.mean(1)


def _slopes(heads: Network, centre: Tensor, classes: Tensor) -> Tensor:
    with torch.enable_grad():
        rows = centre.repeat(len(classes), 1).requires_grad_()
        return torch.autograd.grad(_leads(heads(rows), classes).sum(), rows)[0]
