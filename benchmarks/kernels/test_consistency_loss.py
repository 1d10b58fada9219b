from benchmarks.kernels.harness import Bench, every_contender, every_size


@every_contender
@every_size
def test_consistency_loss(bench: Bench, size: tuple[int, int], contender: str) -> None:
    teacher, student = bench.logits(size, grad=False), bench.logits(size)
    # Every row is confident, which is the slowest case: the kernel skips most of the work of a dropped row.
    teacher[:, size[1] // 2] = 25
    bench.run("consistency_loss", contender, lambda ops, *logits: ops.consistency_loss(*logits), (teacher, student))
