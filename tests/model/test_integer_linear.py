import numpy as np
import pytest
import torch
from torch import nn

from dhd.model import integer_linear
from dhd.model.integer_linear import IntegerLinears, instruction_sets

pytestmark = pytest.mark.parametrize("vectors", instruction_sets())


@torch.no_grad()
def run(layer, tokens, vectors):
    with IntegerLinears(layer, vectors):
        return layer(tokens)


def test_it_is_near_float64_even_with_channels_far_larger_than_the_rest(vectors):
    generator = torch.Generator().manual_seed(0)
    for _ in range(12):
        rows, inputs, outputs = (int(torch.randint(1, most, (), generator=generator)) for most in (120, 5, 4))
        layer = nn.Linear(128 * inputs, 64 * outputs, bias=rows % 2 == 0)
        tokens = torch.randn(2, rows, 128 * inputs, generator=generator) * torch.logspace(-3, 3, rows)[:, None]
        tokens[..., 5] *= 50
        exact = tokens.double() @ layer.weight.double().T
        errors = (run(layer, tokens, vectors) - (0 if layer.bias is None else layer.bias) - exact).norm(dim=2)
        assert 0 < (errors / exact.norm(dim=2)).max() < 0.002


def test_bytes_serve_only_a_layer_that_reads_a_layer_norm(vectors):
    norm, first, tokens = nn.LayerNorm(384), nn.Linear(384, 128), torch.randn(2, 107, 384)
    tokens[..., 5] *= 50
    exact = first(norm(tokens))
    after, apart = run(nn.Sequential(norm, first), tokens, vectors), run(first, norm(tokens), vectors)
    errors = [(result - exact).norm() / exact.norm() for result in (after, apart)]
    assert errors[1] < 0.002
    assert 0.002 < errors[0] < (0.02 if vectors == "AVX512" else 0.03)


@pytest.mark.parametrize("kind", ["int8", "int16"])
def test_rows_that_equal_the_weights_overflow_no_sum_wherever_they_lie_in_memory(vectors, kind):
    """One entry a block turns into a row that is all at the top level, and a few into one with long stretches so."""
    random = np.random.default_rng(0)
    rows = (random.random((64, 384)) < np.geomspace(0.004, 1, 64)[:, None]) * random.choice([-1, 1], (64, 384))
    rows[:, 0] = 1
    rows, out = np.float32(np.concatenate([rows, -rows])), np.empty(128 * 128 + 1, np.float32)[1:]
    integer_linear._integer_linear.Layer(rows, f"{vectors} {kind}", 1).apply(rows, np.zeros(128, np.float32), out, 1)
    lengths = np.linalg.norm(rows, axis=1)
    assert np.abs((out.reshape(128, 128) - rows @ rows.T) / np.outer(lengths, lengths)).max() < 0.05


def test_a_row_does_not_depend_on_its_batch_its_strides_or_the_threads(vectors):
    layer, tokens, threads = nn.Linear(256, 64), torch.randn(3, 256, 51).mT, torch.get_num_threads()
    alone = run(layer, tokens[1:2, 7:8].contiguous(), vectors)
    torch.set_num_threads(2)
    try:
        assert torch.equal(run(layer, tokens, vectors)[1:2, 7:8], alone)
    finally:
        torch.set_num_threads(threads)


def test_the_largest_possible_sum_does_not_overflow(vectors):
    """One entry a block turns into a row that is all at the top level."""
    layer, tokens = nn.Linear(4096, 64, bias=False), torch.zeros(1, 1, 4096)
    tokens[..., ::128] = 1
    layer.weight.data[:] = tokens[0]
    torch.testing.assert_close(run(layer, tokens, vectors), torch.full((1, 1, 64), 32.0))


def test_zeros_give_the_bias_and_what_is_not_finite_stays_so(vectors):
    layer, tokens = nn.Linear(128, 64), torch.zeros(1, 3, 128)
    tokens[0, 1:, 9] = torch.tensor([torch.nan, torch.inf])
    result = run(layer, tokens, vectors)[0]
    assert torch.equal(result[0], layer.bias)
    assert not result[1:].isfinite().any()


@pytest.mark.parametrize(("inputs", "shape"), [(100, (2, 3)), (128, (2,))])
def test_other_shapes_and_layers_that_run_once_an_image_stay_exact(vectors, inputs, shape):
    layer, tokens = nn.Linear(inputs, 64), torch.randn(*shape, inputs)
    assert torch.equal(run(layer, tokens, vectors), layer(tokens))
