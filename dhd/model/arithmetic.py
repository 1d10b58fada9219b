"""The numbers in which a frozen backbone computes, and which of them `--precision auto` takes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dhd.model.encoder import Encoder
from dhd.model.integer_linear import IntegerLinears, instruction_sets, suitable_weights
from dhd.precision import BF16, FP32
from dhd_export.parity import synthetic_images

Embedding = Callable[[Tensor], Tensor]

_HALVES = {BF16: torch.bfloat16, "fp16": torch.float16}
# An embedding may be off by this part of its length, which is a cosine of 0.9988.
_LARGEST_ERROR = 0.05
# Integers are quick enough for memory to be the limit, so each thread gets only this many pixels at a time.
_INTEGER_PIXELS = 4 * 224 * 224
_LARGEST_REUSED_BYTES = 31 * 2**20


def faster_arithmetics(encoder: Encoder) -> list[str]:
    """Those that its device has and that would beat float32, in the order in which to try them."""
    if encoder.device.type == "cuda":
        # fp16 has three more bits than bf16, and bf16 the range for a network that overflows.
        generation = torch.cuda.get_device_capability(encoder.device)[0]
        return [name for name, first in (("fp16", 7), (BF16, 8)) if generation >= first]
    if encoder.device.type != "cpu":
        return []
    vectors = torch.backends.cpu.get_cpu_capability()
    halves = [BF16] if vectors == "AVX512" and torch.cpu._is_avx512_bf16_supported() else []
    # Integers in narrower vectors than torch's own would gain nothing.
    integers = ["integers"] if vectors in instruction_sets() and suitable_weights(encoder) else []
    # In vectors, bf16 is slower than the integers. AMX multiplies whole tiles of it.
    return halves + integers if torch.cpu._is_amx_tile_supported() else integers + halves


@torch.no_grad()
def first_faithful(encoder: Encoder, arithmetics: list[str]) -> tuple[str, Embedding]:
    """The first that agrees with float32 on a fixed image, or else float32, with the encoder in it."""
    if arithmetics:
        probe = synthetic_images(1, *encoder.preprocessing.shape).to(encoder.device).permute(0, 3, 1, 2).float()
        exact = encoder(probe)
    for name in arithmetics:
        embedding = computing_in(encoder, name)
        try:
            if (embedding(probe) - exact).norm() <= _LARGEST_ERROR * exact.norm():
                return name, partial(_finite, embedding, encoder)
        except RuntimeError:  # A user's module may have an op that takes only float32.
            continue
    return FP32, encoder


def computing_in(encoder: Encoder, name: str) -> Embedding:
    """The encoder in the arithmetic of that `name`."""
    if name in _HALVES:
        return lambda pixels: _within(torch.autocast(encoder.device.type, _HALVES[name]), encoder, pixels)
    # Once glibc has freed so large a block, it reuses smaller ones, where it would fault their pages in at each layer.
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
    integers = IntegerLinears(encoder, torch.backends.cpu.get_cpu_capability())
    height, width = encoder.preprocessing.shape
    count = max(1, _INTEGER_PIXELS * torch.get_num_threads() // (height * width))
    return lambda pixels: torch.cat([_within(integers, encoder, part) for part in pixels.split(count)])


def _within(context: AbstractContextManager[object], encoder: Encoder, pixels: Tensor) -> Tensor:
    with context:
        return encoder(pixels).float()


def _finite(fast: Embedding, exact: Embedding, pixels: Tensor) -> Tensor:
    """A rare image may overflow where the probe did not."""
    embeddings = fast(pixels)
    return embeddings if embeddings.isfinite().all() else exact(pixels)
