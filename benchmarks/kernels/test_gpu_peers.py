"""Two yardsticks for a GPU: its copy bandwidth, and Liger-Kernel's fused cross-entropy."""

from functools import partial

import pytest
import torch

from benchmarks.kernels.harness import SIZES, Bench, every_size, floor_of


@pytest.fixture(autouse=True)
def _needs_a_gpu(pytestconfig: pytest.Config) -> None:
    if not pytestconfig.getoption("device").startswith("cuda"):
        pytest.skip("only with --device cuda")


def test_copy(bench: Bench) -> None:
    source = bench.logits(SIZES[-1], grad=False)
    destination = torch.empty_like(source)
    copy = partial(destination.copy_, source)
    bench.record("copy", "torch", copy, copy, source, passes=2)


@every_size
def test_liger_cross_entropy(bench: Bench, size: tuple[int, int]) -> None:
    """The source term of mdd_loss on every row. Liger overwrites its logits with their gradient."""
    loss = pytest.importorskip("liger_kernel.transformers").LigerCrossEntropyLoss()
    task, head = bench.logits(size, grad=False), bench.logits(size)

    def step() -> None:
        torch.autograd.grad(loss(head, task.argmax(1)), head)

    step()
    bench.record("mdd_loss", "liger", step, floor_of((task, head)), head, passes=4)
