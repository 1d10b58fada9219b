from benchmarks.kernels.harness import Bench, every_size


@every_size
def test_margin(bench: Bench, size: tuple[int, int], contender: str) -> None:
    inputs = bench.logits(size, grad=False), bench.logits(size)
    bench.run("margin", contender, lambda ops, *logits: ops.margin(*logits), inputs, rereads=False)
