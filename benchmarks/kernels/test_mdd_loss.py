from types import ModuleType

import pytest
from torch import Tensor
from torch.nn import functional

from benchmarks.kernels.harness import PEERS, Bench, every_size


@every_size
def test_mdd_loss(bench: Bench, size: tuple[int, int], contender: str) -> None:
    inputs = bench.logits(size, grad=False), bench.logits(size)
    bench.run("mdd_loss", contender, lambda ops, *logits: ops.mdd_loss(*logits, None, size[0] // 2), inputs)


@every_size
def test_mdd_loss_with_prior(bench: Bench, size: tuple[int, int], contender: str) -> None:
    inputs = bench.logits(size, grad=False), bench.logits(size), bench.logits(size)
    bench.run(
        "mdd_loss with prior",
        contender,
        lambda ops, *logits: ops.mdd_loss(*logits, size[0] // 2, 0.2),
        inputs,
    )


@pytest.mark.parametrize("peer", PEERS)
@every_size
def test_textbook_mdd_loss(bench: Bench, size: tuple[int, int], peer: str) -> None:
    """Here the peers form 1 - p[y], which is the cheapest way in torch but inaccurate as p[y] nears 1."""
    num_source = size[0] // 2

    def loss(_: ModuleType, task: Tensor, head: Tensor) -> tuple[Tensor, Tensor]:
        losses = functional.cross_entropy(head, task.argmax(1), reduction="none")
        return losses[:num_source].mean(), -(1 - (-losses[num_source:]).exp() + 1e-5).log().mean()

    bench.run("mdd_loss, textbook", peer, loss, (bench.logits(size, grad=False), bench.logits(size)))
