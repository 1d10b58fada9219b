import csv
from dataclasses import replace

import numpy as np
import pytest
import torch

import dhd
from dhd.drift.domains import KnownDomains
from dhd.model.onnx_model import OnnxModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def blank(model, tmp_path_factory):
    blank, path = model.copy_to(torch.device("cpu")), tmp_path_factory.mktemp("blank") / "m.dhd"
    blank.source.profile = replace(
        model.source.profile, **KnownDomains.none(*model.source.profile.directions.shape[1:]).tensors()
    )
    blank.save(path)
    return dhd.load(path)


def test_drift_is_unavailable_in_the_file_and_in_its_export(blank, model, handwritten, tmp_path):
    images = handwritten[0][:5]
    for one in blank, OnnxModel(dhd.export(blank, tmp_path).files[0]):
        predictions = one.predict(images)
        np.testing.assert_allclose(predictions.probabilities, model.predict(images).probabilities, atol=1e-4)
        assert np.isnan(predictions.drift).all()
        predictions.to_csv(tmp_path / "p.csv")
        assert [row["drift"] for row in csv.DictReader((tmp_path / "p.csv").read_text().splitlines())] == [""] * 5
        with pytest.raises(dhd.DhdError, match="Adapt it first, or attach it with --source"):
            one.drift(images)


def streamed(model, images):
    stream = dhd.Stream(model, settings={"lr": 1e-9})
    assert np.isnan(stream.step(images).drift).all()
    return stream.result()


@pytest.mark.parametrize(
    "run",
    [
        lambda model, images: dhd.adapt(model, images, steps=2, select=False),
        lambda model, images: dhd.adapt(model, images, steps=4, settings={"lr": 0.3}),
        streamed,
    ],
    ids=["adapted", "kept the original", "streamed"],
)
def test_the_target_of_a_run_becomes_the_first_domain(blank, handwritten, run):
    result = run(blank, handwritten[0])
    assert [result.drift(images).drifted for images in (handwritten[0], 255 - handwritten[0])] == [False, True]
