import torch

import dhd_kernels
from dhd_kernels import reference


def train(ops, device):
    """The losses and weights of thirty steps on two shifted sets of clusters, with every op in the loss."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(64) % 5
    points = 2 * torch.randn(5, 8, generator=generator)[labels] + torch.randn(64, 8, generator=generator)
    points[32:] += 1
    points, labels = points.to(device), labels.to(device)
    shapes = [(8, 16), (16, 5), (16, 5), (16, 5), (16, 1)]
    weights = [(0.2 * torch.randn(shape, generator=generator)).to(device).requires_grad_() for shape in shapes]
    optimiser = torch.optim.SGD(weights, lr=0.05, momentum=0.9)
    losses = []
    for _ in range(30):
        features = (points @ weights[0]).tanh()
        task, head, prior, scalar = (features @ weight for weight in weights[1:])
        entropy, prediction = ops.information_loss(task[32:])
        loss = (
            torch.nn.functional.cross_entropy(task[:32], labels[:32])
            + 0.1 * sum(ops.mdd_loss(task, head, prior, 32, 0.2))
            + 0.1 * sum(ops.scalar_head_loss(scalar, None, 32))
            + 0.1 * (entropy + (prediction * prediction.log()).sum())
            + 0.1 * ops.margin_disparity(task, prior).mean()
            + 0.01 * ops.margin(task, head).square().mean()
            + ops.consistency_loss(task, prior, 0.5)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses, weights


def test_fused_and_reference_train_alike(device):
    losses, weights = train(dhd_kernels, device)
    assert losses[-1] < losses[0] / 2
    torch.testing.assert_close((losses, weights), train(reference, device), rtol=1e-4, atol=1e-4)
