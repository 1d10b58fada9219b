"""What only a GPU can show. The other files' tests also run on one."""

import pytest
import torch

import dhd_kernels
from tests.kernels.cases import OPS, as_tuple, check, every_op, random_logits


def step(op, task, head, prior):
    outputs = as_tuple(op(dhd_kernels, task, head, prior))
    grads = torch.autograd.grad(sum(output.square().sum() for output in outputs), head)
    return [*(output.detach() for output in outputs), *grads]


def inputs(gpu, seed=0):
    task, head, prior = random_logits(700, 2051, device=gpu, seed=seed)
    return task, head.requires_grad_(), prior


@every_op
def test_repeats_exactly_and_never_waits_for_the_gpu(gpu, op):
    logits = inputs(gpu)
    first = step(op, *logits)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second = step(op, *logits)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@every_op
def test_replays_in_a_cuda_graph(gpu, op):
    """Capture fails on a synchronisation, and misses a kernel that is not on the current stream."""
    logits = inputs(gpu)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(op, *logits)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(op, *logits)
    fresh = inputs(gpu, seed=1)
    for old, new in zip(logits, fresh, strict=True):
        old.detach().copy_(new.detach())
    graph.replay()
    torch.testing.assert_close(captured, step(op, *fresh))


def test_runs_on_the_tensors_device_and_leaves_the_current_one(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("one GPU")
    other = torch.device("cuda", (gpu.index + 1) % torch.cuda.device_count())
    check(OPS["mdd_loss"], *random_logits(6, 50, device=other))
    assert torch.cuda.current_device() == gpu.index


def test_offsets_beyond_32_bits(gpu):
    if torch.cuda.mem_get_info()[0] < 12 * 2**30:
        pytest.skip("needs 12 GiB")
    head = torch.zeros(2**15 + 2, 2**16, dtype=torch.bfloat16, device=gpu)
    head[-1, 7], head[-1, 9] = 3, 1
    margins = dhd_kernels.margin(head, head.requires_grad_())
    (grad,) = torch.autograd.grad(margins.sum(), head)
    assert margins[-1].item() == 2
    assert grad[-1, 7:10].tolist() == [1, 0, -1]
