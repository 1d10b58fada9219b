from benchmarks.kernels.harness import Bench, every_size


@every_size
def test_consistency_loss(bench: Bench, size: tuple[int, int], contender: str) -> None:
    teacher, student = bench.logits(size, grad=False), bench.logits(size)
    # Every row is confident, so none skips its gradient, and none is near enough the threshold for a second look.
    teacher[:, size[1] // 2] = 25
    bench.run("consistency_loss", contender, lambda ops, *logits: ops.consistency_loss(*logits), (teacher, student))
