"""Every kind of model in every format, run by a process that cannot import our packages."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import timm
import torch

import dhd
from benchmarks.serving import elsewhere
from benchmarks.serving.parity import FORMATS, run_bare
from dhd.data import open_images
from dhd.model.onnx_model import OnnxModel

pytestmark = pytest.mark.slow

TARGET_HEADS, SCALAR_HEADS = ["target_logits", "ensemble_logits"], ["dann_source_logits", "cdan_source_logits"]
KINDS = {
    "small, ensemble, target head": ["source_logits", *TARGET_HEADS, *SCALAR_HEADS],
    "transformers, ensemble": ["source_logits", *SCALAR_HEADS],
    "timm, scalar target head": ["source_logits", *TARGET_HEADS, "cdan_source_logits"],
    "attached, cropping": ["source_logits"],
}


def of_size(images, height, width):
    pixels = torch.nn.functional.interpolate(torch.from_numpy(images)[:, None], (height, width))
    return pixels.expand(-1, 3, -1, -1).permute(0, 2, 3, 1).contiguous().numpy()


@pytest.fixture(scope="module")
def batches(printed):
    """Familiar images, so that drift takes all its values, in batches that are wide, tall, small and square."""
    return [of_size(printed[0][9 * index :][:count], *size) for index, (count, size) in
            enumerate([(5, (20, 45)), (1, (50, 24)), (3, (8, 8)), (9, (32, 32))])]  # fmt: skip


@pytest.fixture(scope="module")
def models(model, adapted, frozen_model, own_modules, printed, handwritten):
    def ensemble(model):
        stream = dhd.Stream(model, method="crodobo", settings={"lr": 0.01, "warm_up": 0, "guard": False}, device="cpu")
        stream.step(handwritten[0][:32])
        return stream.result(ensemble=True)

    create = timm.create_model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
        convolutional = dhd.train(printed, backbone="test_resnet", size=32, epochs=5, source_heads="cdan", device="cpu")
    scalar = dhd.adapt(convolutional, handwritten[0], method="hrn-cdan", steps=3, select=False, device="cpu")
    attached = dhd.attach(*own_modules, printed, size=13, crop=12, mean=[0.2] * 3, std=[0.5] * 3, device="cpu")
    # Two kinds in one model, since an export takes seconds.
    small = replace(adapted, peers=ensemble(model).peers)
    return dict(zip(KINDS, [small, ensemble(frozen_model), scalar, attached], strict=True))


@pytest.fixture(scope="module")
def exports(models, tmp_path_factory):
    folders = {kind: tmp_path_factory.mktemp("export") for kind in KINDS}
    return {(kind, form): dhd.export(models[kind], folders[kind], format=form) for kind in KINDS for form in FORMATS}


@pytest.fixture(scope="module")
def served(exports, batches):
    return dict(zip(exports, run_bare([(exported.files[0], batches) for exported in exports.values()]), strict=True))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_task_model_gives_the_models_predictions(models, served, batches, kind, format):
    expected = models[kind].predict([image for batch in batches for image in batch], device="cpu", precision="fp32")
    probabilities, _, drift, *_ = served[kind, format]
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(drift, expected.drift, atol=2e-3)
    assert bool(models[kind].peers) == ("ensemble" in kind)


@pytest.mark.parametrize("kind", KINDS)
def test_openvino_gives_them_too(models, exports, batches, kind):
    images = [*(image for batch in batches for image in batch), *of_size(batches[0][:1, :, :, 0], 700, 900)]
    expected = models[kind].predict(images, device="cpu", precision="fp32")
    found = elsewhere.outputs(elsewhere.openvino(exports[kind, "onnx"].files[0])[1], images)
    np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(found["drift"][:, 0], expected.drift, atol=2e-3)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_the_discriminators_are_the_models_heads(models, served, kind, format):
    model, (_, features, _, *outputs) = models[kind], map(torch.from_numpy, served[kind, format])
    logits = model.network.classifier(features)
    expected = {f"{name}_source_logits": head(features, logits) for name, head in model.source.scalar_heads.items()}
    expected["source_logits"] = model.source.source_head(features)
    if "target_logits" in KINDS[kind]:
        scalar = "scalar" in kind
        expected["target_logits"] = model.target_head(features, logits) if scalar else model.target_head(features)
        source = expected["cdan_source_logits" if scalar else "source_logits"]
        expected["ensemble_logits"] = expected["target_logits"] + model.gamma * source
        assert model.gamma > 0
    torch.testing.assert_close(dict(zip(KINDS[kind], outputs, strict=True)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_the_outputs_names_and_the_lineage(models, exports, kind):
    exported = exports[kind, "onnx"]
    assert [output.name for output in onnx.load(exported.files[0]).graph.output] == [
        "probabilities",
        "features",
        "drift",
    ]
    assert [output.name for output in onnx.load(exported.files[1]).graph.output] == KINDS[kind]
    card, last = exported.card.read_text(encoding="utf-8"), models[kind].history[-1]
    assert f"{len(models[kind].history)}. {last['verb']} on {last['images']} images" in card
    assert ("in an ensemble of 2" in card) == ("ensemble" in kind)


@pytest.mark.parametrize("kind", KINDS)
def test_the_onnx_file_measures_the_clues_that_the_model_does(models, exports, batches, kind):
    images, served = (
        open_images([image for batch in batches for image in batch]),
        OnnxModel(exports[kind, "onnx"].files[0]),
    )
    ours, theirs = (one._classify(images, "cpu", "fp32", clues=True).clues for one in (models[kind], served))
    for expected, found in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_thin_image_is_not_blown_up_inside_the_graph(exports):
    served = OnnxModel(exports["attached, cropping", "onnx"].files[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dhd.data.images.decoding.MAX_PIXELS", 13 * 13 * 100)
        assert len(served.predict([np.zeros((1, 100, 3), np.uint8)])) == 1
        with pytest.raises(dhd.DhdError, match="101 × 1 is too thin"):
            served.predict([np.zeros((1, 101, 3), np.uint8)])


def test_mistakes(model, printed, tmp_path):
    with pytest.raises(dhd.DhdError, match="takes a Model, not str"):
        dhd.export("m.dhd", tmp_path)
    with pytest.raises(dhd.DhdError, match="the array: one image cannot"):
        dhd.export(model, tmp_path, int8=printed[0][:1])
    assert not list(tmp_path.iterdir())
