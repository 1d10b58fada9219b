"""The ops under torch's compilers, tracers and transforms."""

import io

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import dhd_kernels
from dhd_kernels import (
    consistency_loss,
    information_loss,
    margin,
    margin_disparity,
    mdd_loss,
    reference,
    scalar_head_loss,
)
from tests.kernels import formulas
from tests.kernels.cases import OPS, as_tuple, assert_close, check, differentiate, every_op, random_logits

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:`torch.jit", "error::torch.jit.TracerWarning")]


class EveryOp(torch.nn.Module):
    def forward(self, task, head, prior):
        source, target = mdd_loss(task, head, prior, head.shape[0] // 2, 0.5)
        scalar_source, scalar_target = scalar_head_loss(head[:, 0], prior[:, 0], 2)
        entropy, prediction = information_loss(head)
        margins, disparities = margin(task, head, prior), margin_disparity(task, head, rho=8.0)
        consistency = consistency_loss(task, head)
        return (
            source,
            target,
            scalar_source,
            scalar_target,
            entropy,
            prediction,
            margins,
            disparities,
            consistency,
        )


def assert_same_as_eager(module, logits):
    torch.testing.assert_close(differentiate(module, *logits), differentiate(EveryOp(), *logits))


def operators_in(graph):
    return {name for name in OPS if f"dhd_kernels.{name}.default" in str(graph)}


def test_compile(device):
    compiled = torch.compile(EveryOp(), fullgraph=True, dynamic=True)
    assert_same_as_eager(compiled, random_logits(6, 5, device=device))
    assert_same_as_eager(compiled, random_logits(9, 40, device=device))


@pytest.mark.parametrize("strict", [False, True])
def test_export(device, strict):
    free = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    example = tuple(random_logits(6, 5, device=device))
    program = torch.export.export(EveryOp(), example, dynamic_shapes=[free] * 3, strict=strict)
    assert operators_in(program.graph) == set(OPS)
    assert_same_as_eager(program.module(), random_logits(9, 40, device=device))


@pytest.mark.parametrize("how", ["script", "trace"])
def test_torchscript_survives_saving(device, how):
    example = random_logits(6, 5, device=device)
    module = torch.jit.script(EveryOp()) if how == "script" else torch.jit.trace(EveryOp(), example)
    file = io.BytesIO()
    torch.jit.save(module, file)
    file.seek(0)
    assert_same_as_eager(torch.jit.load(file), random_logits(6, 5, device=device, seed=1))


def test_a_dispatch_mode_sees_the_operators():
    assert operators_in(make_fx(EveryOp())(*random_logits(6, 5)).graph) == set(OPS)


@pytest.mark.parametrize("name", OPS)
def test_opcheck(device, name):
    task, head, prior = random_logits(6, 1 if name == "scalar_head_loss" else 5, device=device)
    arguments = (head.requires_grad_(), prior.requires_grad_(), 2, 0.5, 0.4)
    forward, backward = (
        getattr(torch.ops.dhd_kernels, name),
        getattr(torch.ops.dhd_kernels, f"{name}_backward"),
    )
    torch.library.opcheck(forward, (task, *arguments))
    with torch.no_grad():
        *outputs, saved = forward(task, *arguments)
    torch.library.opcheck(backward, (outputs, saved, head.detach(), prior.detach(), *arguments[2:], True, True))


def test_meta_tensors_give_shapes():
    logits = random_logits(6, 5, torch.bfloat16)
    on_meta, on_cpu = EveryOp()(*(tensor.to("meta") for tensor in logits)), EveryOp()(*logits)
    assert [(output.shape, output.dtype) for output in on_meta] == [(output.shape, output.dtype) for output in on_cpu]


@every_op
def test_autocast_returns_float32(device, op):
    task, features, prior = random_logits(6, 5, device=device)

    def through_a_layer(ops):
        def forward(features):
            with torch.autocast(device.type, torch.bfloat16):
                return op(ops, task, features @ features[:5], prior)

        return differentiate(forward, features)

    (outputs, grads), (expected_outputs, expected_grads) = (
        through_a_layer(dhd_kernels),
        through_a_layer(reference),
    )
    assert all(output.dtype == torch.float32 for output in outputs)
    torch.testing.assert_close(outputs, expected_outputs)
    torch.testing.assert_close(grads, expected_grads, rtol=0.02, atol=0.02)


@every_op
def test_inference_mode(op):
    with torch.inference_mode():
        logits = random_logits(6, 5)
        torch.testing.assert_close(op(dhd_kernels, *logits), op(reference, *logits))


@every_op
def test_a_size_first_met_in_inference_mode_trains_afterwards(op):
    logits = random_logits(13, 6)
    with torch.inference_mode():
        op(dhd_kernels, *logits)
    check(op, *logits)


@every_op
def test_a_second_derivative_is_refused(op):
    task, head, prior = random_logits(6, 5)
    total = as_tuple(op(dhd_kernels, task, head.requires_grad_(), prior))[0].sum()
    (expected,) = torch.autograd.grad(total, head, retain_graph=True)
    (grad,) = torch.autograd.grad(total, head, create_graph=True)
    assert torch.equal(grad, expected)
    with pytest.raises(RuntimeError, match="no second derivative"):
        (grad.square().sum() + head.sum()).backward()


@every_op
def test_function_transforms_and_forward_mode_are_right(op):
    task, head, prior = random_logits(4, 3, torch.float64)

    def loss_of(ops):
        return lambda head: as_tuple(op(ops, task, head, prior))[0].square().sum()

    fused, exact = loss_of(dhd_kernels), loss_of(formulas)
    assert_close(torch.func.hessian(fused)(head), torch.autograd.functional.hessian(exact, head))
    assert_close(torch.vmap(fused)(torch.stack([head, prior])), torch.stack([exact(head), exact(prior)]))
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(fused(forward_ad.make_dual(head, prior))).tangent
    assert_close(tangent, (torch.autograd.functional.jacobian(exact, head) * prior).sum())
