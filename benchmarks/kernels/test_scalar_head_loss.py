import pytest

from benchmarks.kernels.harness import Bench


@pytest.mark.parametrize("rows", [64, 1024, 4096, 262144])
def test_scalar_head_loss(bench: Bench, rows: int, contender: str) -> None:
    inputs = bench.logits((rows, 1)), bench.logits((rows, 1))
    bench.run(
        "scalar_head_loss",
        contender,
        lambda ops, *logits: ops.scalar_head_loss(*logits, rows // 2, 0.2),
        inputs,
    )
