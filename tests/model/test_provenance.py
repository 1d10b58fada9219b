"""A file says which model it is, where it comes from and what is known of it."""

import json
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.model.provenance import provenance, today
from tests.model.formats.write import FOLDER


def test_the_id_follows_the_content_and_names_the_parent(model, adapted, printed, tmp_path):
    adapted.save(tmp_path / "n.dhd")
    loaded = dhd.load(tmp_path / "n.dhd")
    assert (loaded.id, loaded.info()["parent"], model.info()["parent"]) == (adapted.id, model.id, None)
    with torch.no_grad():
        next(loaded.network.classifier.parameters())[0] += 1
    accepted = [model.accept(printed[0][start : start + 50]) for start in (0, 50)]
    assert {one.info()["parent"] for one in accepted} == {model.id}
    assert len({one.id for one in (model, adapted, loaded, *accepted)}) == 5


def test_an_old_file_keeps_its_id():
    facts = dhd.info(FOLDER / "version-1-small.dhd")
    assert (facts["id"], facts["parent"], facts["date"]) == ("64d61571d938", None, None)


def test_labels_are_recorded_and_the_day_can_be_set_but_neither_moves_the_id(model, handwritten, monkeypatch, tmp_path):
    images, labels = (part[:60] for part in handwritten)
    plain = dhd.adapt(model, images, steps=2)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86399")
    scored = dhd.adapt(model, images, steps=2, labelled=(images, labels))
    scored.save(tmp_path / "n.dhd")
    facts = json.loads(CliRunner().invoke(app, ["info", str(tmp_path / "n.dhd"), "--json"]).stdout)
    assert (facts["id"], facts["date"], plain.info()["measured"]) == (plain.id, "1970-01-01", None)
    assert facts["measured"]["accuracy"] == scored.evaluate((images, labels)).accuracy
    assert scored.verdict.reason in CliRunner().invoke(app, ["info", str(tmp_path / "n.dhd")]).stdout


@pytest.mark.parametrize("epoch", ["yesterday", "1.5", "9" * 30])
def test_a_wrong_epoch_is_named(epoch, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    with pytest.raises(dhd.DhdError, match="SOURCE_DATE_EPOCH"):
        today()


@pytest.mark.parametrize(("stage", "expected"), [({"verb": "accept"}, "old"), ({"outcome": "unsure", "step": 0}, None)])
def test_a_later_run_outdates_a_measurement(stage, expected):
    assert provenance([{"measured": "old"}, stage])["measured"] == expected


def test_the_version():
    declared = (Path(__file__).parents[2] / "pyproject.toml").read_text().partition('\nversion = "')[2].split('"')[0]
    assert CliRunner().invoke(app, ["--version"]).stdout == f"dhd {declared}\n"
