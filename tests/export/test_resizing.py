"""The graph's matrix products, and a server's own resizing, beside Pillow's and torch's."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn

from benchmarks.serving import elsewhere
from dhd.data.batches.preprocessing import Preprocessing
from dhd_export import onnx_format
from dhd_export.fitting import Fitting
from dhd_export.graph import Graph
from dhd_export.parity import synthetic_images

pytestmark = pytest.mark.slow

WAYS = Preprocessing((37, 50), None, "bicubic"), Preprocessing(35, (33, 20), "bilinear")


class Resizes(nn.Module):
    """The last is a resize within a network, of floats that are not the input."""

    def forward(self, images):
        first, second = (way.resize(images) for way in WAYS)
        return first, second, nn.functional.interpolate(first, (20, 60), mode="bicubic", antialias=True)


@pytest.fixture(scope="module")
def runtimes(tmp_path_factory):
    free, file = dict(enumerate("NHW")), tmp_path_factory.mktemp("resizing") / "model.onnx"
    onnx_format.write(Graph(Resizes().eval(), "images", free, "abc", synthetic_images(2, 40, 45), [], {}), file)
    return [runtime(file)[1] for runtime in (elsewhere.onnxruntime, elsewhere.openvino)]


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(shape=st.tuples(st.integers(1, 3), st.integers(1, 300), st.integers(1, 300)))
@example(shape=(1, 1, 1))
@example(shape=(2, 37, 50))
@example(shape=(1, 1500, 2000))
def test_each_runtime_resizes_as_torch_does(runtimes, shape):
    images = np.random.default_rng(shape).integers(0, 256, (*shape, 3), dtype=np.uint8)
    expected = Resizes()(torch.tensor(images))
    for run in runtimes:
        for ours, theirs in zip(expected, map(run(images).get, "abc"), strict=True):
            np.testing.assert_allclose(theirs, ours, atol=0.05)


@pytest.mark.parametrize("way", [*WAYS, Preprocessing(35, (32, 20), "bicubic", crop_rounds_down=True)])
@pytest.mark.parametrize("size", [(90, 41), (35, 51), (35, 53), (20, 20)])
def test_a_server_fits_an_image_as_the_model_does_but_for_rounding(way, size):
    image = synthetic_images(1, *size)[0].numpy() // 2 + 64
    fitted = Fitting(way.size, way.crop, way.interpolation, way.crop_rounds_down).apply(image)
    np.testing.assert_allclose(fitted.astype(int), way.fit(image), atol=1)
