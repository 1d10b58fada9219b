import json
import re
from pathlib import Path

import numpy as np
import pytest

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.model.file.container import FORMAT_VERSION, read_container
from dhd.model.file.contents import describe_file
from tests.model.formats.write import FOLDER, own_modules, three_classes

FILES = sorted(FOLDER.glob("*.dhd"))
NEWEST = [path for path in FILES if path.name.startswith(f"version-{FORMAT_VERSION}-")]
# As version 2 computed them. Later samples have theirs in `info`.
IDS = {
    "version-1-attached": "2f5f4c7cd5ef",
    "version-1-small": "64d61571d938",
    "version-1-timm": "99f251f24f41",
    "version-1-transformers": "fa9535739086",
    "version-2-attached": "b28f2adf4020",
    "version-2-small": "b2734a85252c",
    "version-2-timm": "4644a64fba9b",
    "version-2-transformers": "25fa38982e8c",
}
MANUAL = Path(__file__).parents[3] / "docs" / "file-format.md"


def fields(paths):
    """The metadata's keys, and the tensors' names without the layers inside a module."""
    names = set()
    for record, tensors in map(read_container, paths):
        names |= {*record, *record["architecture"], *record["preprocessing"]}
        names |= {".".join(name.split(".")[:2]) for name in tensors}
    return names


@pytest.mark.filterwarnings("ignore:The result loses")
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_of_any_version_predicts_as_it_did_and_can_be_adapted(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    model, images = dhd.load(path, own_modules), np.array(expected["images"], np.uint8)
    predictions = model.predict(images)
    np.testing.assert_allclose(predictions.probabilities, expected["probabilities"], atol=1e-4)
    if "profile.class_drift" in read_container(path)[1]:
        np.testing.assert_allclose(predictions.drift, expected["drift"], atol=1e-3)
    assert np.array_equal(predictions.review, expected.get("review"))
    assert expected["info"].items() <= describe_file(path).items()
    assert model.id == (IDS.get(path.stem) or expected["info"]["id"])
    assert model.info() == {**describe_file(path), "format_version": FORMAT_VERSION}
    assert len(dhd.adapt(model, images, steps=2).history) == len(model.history) + 1
    assert dhd.adapt(model, images, learn_from=(images[:3], [0, 1, 2]), steps=2).verdict.measured


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_of_any_version_knows_its_source_from_noise_and_keeps_its_id_and_drift_when_saved(path, tmp_path):
    model, (source, _) = dhd.load(path, own_modules), three_classes(*printed_digits(300, seed=3))
    noise = np.random.default_rng(0).integers(0, 256, (50, 12, 12, 3), np.uint8)
    assert [model.drift(images).drifted for images in (source, noise)] == [False, True]
    model.save(tmp_path / "again.dhd")
    again = dhd.load(tmp_path / "again.dhd", own_modules)
    assert (again.id, again.drift(source)) == (model.id, model.drift(source))


def test_an_export_without_inner_tensors_predicts_as_it_did_and_raises_the_alarm():
    path, expected = FOLDER / "version-2-accepted.onnx", json.loads((FOLDER / "version-2-accepted.json").read_text())
    predictions = dhd.predict(path, np.array(expected["images"], np.uint8))
    np.testing.assert_allclose(predictions.probabilities, expected["probabilities"], atol=1e-4)
    source, _ = three_classes(*printed_digits(300, seed=3))
    with pytest.warns(UserWarning, match="Export it again"):
        assert [dhd.drift(path, images).drifted for images in (source, 255 - source)] == [False, True]


@pytest.fixture
def written(model, adapted, frozen_model, tmp_path):
    paths = [tmp_path / f"{index}.dhd" for index in range(3)]
    for one, path in zip((model, adapted, frozen_model), paths, strict=True):
        one.save(path)
    return paths


def test_nothing_is_written_that_these_files_lack(written):
    assert fields(written) <= fields(NEWEST), "The format has changed, which takes a new version."


def test_the_manual_names_every_field(written):
    named = re.findall(r"`([\w.]+?)(?:\.\*|\.<\w+>\.\*)?`", MANUAL.read_text())
    assert fields([*NEWEST, *written]) <= set(named)
