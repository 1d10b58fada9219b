from types import ModuleType

from torch import Tensor
from torch.nn import functional

import dhd_kernels
from benchmarks.kernels.harness import Bench, every_contender, every_size


@every_contender
@every_size
def test_mdd_loss(bench: Bench, size: tuple[int, int], contender: str) -> None:
    inputs = bench.logits(size, grad=False), bench.logits(size)
    bench.run("mdd_loss", contender, lambda ops, *logits: ops.mdd_loss(*logits, None, size[0] // 2), inputs)


@every_contender
@every_size
def test_mdd_loss_with_prior(bench: Bench, size: tuple[int, int], contender: str) -> None:
    inputs = bench.logits(size, grad=False), bench.logits(size), bench.logits(size)
    bench.run(
        "mdd_loss with prior",
        contender,
        lambda ops, *logits: ops.mdd_loss(*logits, size[0] // 2, 0.2),
        inputs,
    )


@every_contender
@every_size
def test_mdd_loss_against_the_textbook(bench: Bench, size: tuple[int, int], contender: str) -> None:
    """Here the peers form 1 - p[y], which is the cheapest way in torch but inaccurate as p[y] nears 1."""
    num_source = size[0] // 2

    def loss(ops: ModuleType, task: Tensor, head: Tensor) -> tuple[Tensor, Tensor]:
        if ops is dhd_kernels:
            return ops.mdd_loss(task, head, None, num_source)
        losses = functional.cross_entropy(head, task.argmax(1), reduction="none")
        return losses[:num_source].mean(), -(1 - (-losses[num_source:]).exp() + 1e-5).log().mean()

    bench.run("mdd_loss, textbook peers", contender, loss, (bench.logits(size, grad=False), bench.logits(size)))
