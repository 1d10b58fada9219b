import torch
from torch.profiler import ProfilerActivity, profile

import dhd_kernels
from tests.kernels.cases import OPS, as_tuple, every_op, random_logits

ROWS, CLASSES = 256, 500


def peak_bytes(function):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        function()
    changes = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes.sort(key=lambda event: event.start_ns())
    return torch.tensor([event.nbytes() for event in changes]).cumsum(0).max().item()


@every_op
def test_peak_memory_is_the_gradients_and_a_few_values_a_row(op):
    task, head, prior = random_logits(ROWS, 1 if op is OPS["scalar_head_loss"] else CLASSES)
    leaves = head.requires_grad_(), prior.requires_grad_()
    grads = []

    def step():
        outputs = as_tuple(op(dhd_kernels, task, head, prior))
        seeds = [torch.ones_like(output) for output in outputs]
        grads.extend(torch.autograd.grad(outputs, leaves, seeds, allow_unused=True))

    peak = peak_bytes(step)
    gradients = sum(grad.nbytes for grad in grads if grad is not None)
    assert gradients <= peak <= gradients + 8 * ROWS * head.element_size()
