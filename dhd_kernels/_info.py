"""What was built, and whether it agrees with the reference on this machine."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

import dhd_kernels
from dhd_kernels import _backend, reference

# Short rows, rows that take a warp, and rows that take a block.
_SHAPES = ((6, 3), (37, 131), (5, 2051))
_TOLERANCE = 1e-4


def backends() -> dict[str, Any]:
    """The compiled back ends, as JSON-serialisable values.

    `{"cpu": {"built", "instruction_set", "available_instruction_sets", "openmp"},
    "cuda": {"built", "architectures", "toolkit"}}`
    """
    cuda = _backend.load_cuda() if _backend.CUDA_IS_BUILT else None
    return {
        "cpu": {
            "built": True,
            "instruction_set": _backend.cpu.instruction_set(),
            "available_instruction_sets": _backend.cpu.available_instruction_sets(),
            "openmp": _backend.cpu.openmp,
        },
        "cuda": {
            "built": cuda is not None,
            "architectures": cuda.architectures.split() if cuda else [],
            "toolkit": cuda.toolkit if cuda else None,
        },
    }


def check_backends() -> dict[str, dict[str, Any]]:
    """`{"cpu": {"max_difference", "passed"}}`, and likewise `"cuda"` if the current GPU can run the kernels.

    `max_difference` is the largest `|fused - reference|` over every op's float32 values and gradients, or
    None if that is not finite. The reference runs in float64 on the CPU. A back end passes at 1e-4 or less.
    """
    devices = [torch.device("cpu")]
    if _backend.CUDA_IS_BUILT and torch.cuda.is_available():
        devices.append(torch.device("cuda", torch.cuda.current_device()))
    report = {}
    for device in devices:
        if _backend.launchers[device] is None:
            continue
        with torch.inference_mode(False), torch.enable_grad():
            pairs = zip(
                _results(dhd_kernels, device, torch.float32),
                _results(reference, devices[0], torch.float64),
                strict=True,
            )
            largest = torch.stack([(fused.cpu() - exact).abs().max() for fused, exact in pairs]).max().item()
        report[device.type] = {
            "max_difference": largest if math.isfinite(largest) else None,
            "passed": largest <= _TOLERANCE,
        }
    return report


def _results(ops: ModuleType, device: torch.device, dtype: torch.dtype) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(0)
    for rows, classes in _SHAPES:
        logits = 3 * torch.randn(3, rows, classes, generator=generator, dtype=torch.float32, device="cpu")
        task, head, prior = (tensor.to(device, dtype).requires_grad_() for tensor in logits)
        outputs = (
            *ops.mdd_loss(task, head, prior, rows // 2, 0.5),
            ops.margin(task, head, prior, 0.5),
            ops.margin_disparity(head, head, prior, 0.5, 4.0),
            *ops.scalar_head_loss(head[:, 0], prior[:, 0], rows // 2, 0.5),
            *ops.information_loss(head),
            ops.consistency_loss(task, head, 0.3),
        )
        for output in outputs:
            yield output.detach()
            # Unequal weights, since the mean prediction sums to a constant.
            weights = torch.linspace(1, 2, output.numel(), dtype=dtype, device=device)
            total = (weights * output.flatten()).sum()
            yield from torch.autograd.grad(total, (head, prior), retain_graph=True, materialize_grads=True)
