import json
import re
from pathlib import Path

import numpy as np
import pytest

import dhd
from dhd.model.file.container import FORMAT_VERSION, read_container
from dhd.model.file.contents import describe_file
from tests.model.formats.write import FOLDER, own_modules

FILES = sorted(FOLDER.glob("*.dhd"))
NEWEST = [path for path in FILES if path.name.startswith(f"version-{FORMAT_VERSION}-")]
# Added within the version, and so optional on reading.
OPTIONAL = {"precision", "profile.class_drift"}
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
    np.testing.assert_allclose(predictions.drift, expected["drift"], atol=1e-3)
    # The alarm of these files tests the mean alone, by the formula of their day.
    alarm, shares = model.drift(images), np.bincount(predictions.probabilities.argmax(1)) / len(images)
    variance = (1 / len(images) + 1 / model.drift_reference["images"]) / 12 + 0.01 * (shares**2).sum()
    assert alarm.threshold == pytest.approx(min(1, 0.55 + 2.5 * variance**0.5))
    assert alarm.drifted == (alarm.score > alarm.threshold)
    assert np.array_equal(predictions.review, expected.get("review"))
    assert expected["info"].items() <= describe_file(path).items()
    assert model.info() == {**describe_file(path), "format_version": FORMAT_VERSION}
    assert len(dhd.adapt(model, images, steps=2).history) == len(model.history) + 1
    assert dhd.adapt(model, images, learn_from=(images[:3], [0, 1, 2]), steps=2).verdict.measured


def test_nothing_is_written_that_these_files_lack(model, adapted, frozen_model, tmp_path):
    written = [tmp_path / f"{index}.dhd" for index in range(3)]
    for one, path in zip((model, adapted, frozen_model), written, strict=True):
        one.save(path)
    assert fields(written) <= fields(NEWEST) | OPTIONAL, "The format has changed, which takes a new version."


def test_the_manual_names_every_field():
    assert fields(NEWEST) | OPTIONAL <= set(re.findall(r"`([\w.]+?)(?:\.\*|\.<\w+>\.\*)?`", MANUAL.read_text()))
