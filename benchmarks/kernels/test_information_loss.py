from benchmarks.kernels.harness import Bench, every_size


@every_size
def test_information_loss(bench: Bench, size: tuple[int, int], contender: str) -> None:
    bench.run("information_loss", contender, lambda ops, logits: ops.information_loss(logits), [bench.logits(size)])
