"""A device named "pretend" on torch's PrivateUse1 key, which computes on the CPU and is as strict as a GPU.

It refuses what CUDA would (mixing with CPU tensors, NumPy), what Apple's MPS would (float64, some operators), and
what is silently wrong on one of them (TF32, a copy that does not wait). Importing this changes torch for good.
"""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import torch
from torch import Tensor, backends
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
CPU = torch.device("cpu")
GENERATOR = torch.Generator()

_setup_privateuseone_for_python_backend(
    "pretend",
    SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        _is_in_bad_fork=lambda: False,
        get_amp_supported_dtype=lambda: [torch.bfloat16],
        manual_seed=GENERATOR.manual_seed,
        manual_seed_all=GENERATOR.manual_seed,
        get_rng_state=lambda device=None: GENERATOR.get_state(),
        set_rng_state=lambda state, device=None: GENERATOR.set_state(state),
    ),
)
DEVICE = torch.device("pretend", 0)

_COPIES = {aten.copy_, aten._to_copy, aten._copy_from}
_TAKE_CPU_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TAKE_CPU_SCALARS = {aten.fill_, aten.masked_fill_, aten.where}
_MATRIX_PRODUCTS = {aten.mm, aten.addmm, aten.addmm_, aten.bmm, aten.baddbmm}
_CONVOLUTIONS = {aten.convolution, aten.convolution_backward}
_NOT_ON_MPS = {aten._linalg_eigh, aten.linalg_eig, aten._linalg_svd, aten.linalg_qr, aten.linalg_lstsq}


class Refusal(BaseException):
    """No `except Exception` in the code under test can hide it."""


class Pretend(Tensor):
    """A tensor on that device. `held` has its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise Refusal("MPS has no float64")
        layout = held.shape, held.stride(), held.storage_offset()
        tensor = Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, *args, **kwargs or {})

    def __deepcopy__(self, memo):
        twin = Pretend(self.held.clone()).requires_grad_(self.requires_grad)
        twin._is_param = isinstance(self, torch.nn.Parameter)
        return twin

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def tolist(self):
        return self.held.tolist()

    def numpy(self, force=False):
        if not force:
            raise Refusal("NumPy takes only CPU tensors")
        return self.held.numpy(force=True)


def _run(operator, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    _check(operator, tensors, args, kwargs)
    stays = (kwargs.get("device") or DEVICE).type == DEVICE.type
    if kwargs.get("device"):
        kwargs["device"] = CPU
    if operator is aten._copy_from.default:
        operator, args = aten.copy_.default, (args[1], args[0])
    given = {id(_held(tensor)): tensor for tensor in tensors} if operator._schema.is_mutable else {}
    args, kwargs = tree_map(_held, (args, kwargs))
    with _own_generator(torch.Tag.nondeterministic_seeded in operator.tags):
        results = operator(*args, **kwargs)

    def placed(result):
        if not isinstance(result, Tensor) or not stays:
            return result
        if (written := given.get(id(result))) is None:
            return Pretend(result)
        if (written.shape, written.stride()) != (result.shape, result.stride()):
            written.data = Pretend(result)
        return written

    return tree_map(placed, results)


def _held(value):
    return value.held if isinstance(value, Pretend) else value


def _check(operator, tensors, args, kwargs):
    name = operator.overloadpacket
    if name in _COPIES:
        if kwargs.get("non_blocking") or any(argument is True for argument in args):
            raise Refusal("MPS may read a copy that does not wait after its source is gone")
        return
    strangers = [tensor for tensor in tensors if not isinstance(tensor, Pretend)]
    if name in _TAKE_CPU_INDICES and isinstance(args[0], Pretend):
        strangers = [tensor for tensor in strangers if tensor.ndim and all(tensor is not index for index in args[1])]
    elif torch.Tag.pointwise in operator.tags or name in _TAKE_CPU_SCALARS:
        written = args[0] if operator._schema.is_mutable else None
        strangers = [tensor for tensor in strangers if tensor.ndim or tensor is written]
    if strangers:
        raise Refusal(f"{operator} mixes devices: {[tensor.device.type for tensor in tensors]}")
    setting = backends.cudnn.conv if name in _CONVOLUTIONS else backends.cuda.matmul
    if name in _CONVOLUTIONS | _MATRIX_PRODUCTS and setting.fp32_precision == "tf32":
        raise Refusal(f"{operator} would round to TF32")
    uneven = name is aten._adaptive_avg_pool2d and any(map(int.__mod__, args[0].shape[-2:], args[1]))
    if uneven or name in _NOT_ON_MPS:
        raise Refusal(f"MPS cannot run this {operator}")


@contextmanager
def _own_generator(needed):
    """Let the CPU's kernels draw from the device's generator."""
    if not needed:
        yield
        return
    of_the_cpu = torch.get_rng_state()
    torch.set_rng_state(GENERATOR.get_state())
    yield
    GENERATOR.set_state(torch.get_rng_state())
    torch.set_rng_state(of_the_cpu)


# Operators that are given no tensor of the subclass, as factories are, come here.
_LIBRARIES = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_LIBRARIES[0].fallback(_run, "PrivateUse1")
for _factory in aten.arange.start_step, aten.eye.m, aten.linspace.default, aten.randperm.default:
    _LIBRARIES[1].impl(_factory, partial(_run, _factory), "PrivateUse1")
# A module's weights stay the same objects when it moves, as on a real GPU.
torch.__future__.set_swap_module_params_on_conversion(True)
