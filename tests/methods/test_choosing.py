"""Listing the methods, naming one, and adding one's own."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import dhd
from dhd.cli import main
from dhd.methods import METHODS, Adaptation, register
from tests.methods.by_hand import assert_same_update, build, features_of, task_loss, twin_of

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
(EXAMPLE,) = re.findall(r"```python\n(# my_methods\.py\n.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["dhd", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in line else SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def files(tmp_path, model, handwritten):
    model.save(tmp_path / "m.dhd")
    np.savez(tmp_path / "target.npz", images=handwritten[0][:40])


@pytest.fixture
def example(tmp_path, monkeypatch):
    """The page's example as a module, which is forgotten afterwards with its method."""
    (tmp_path / "my_methods.py").write_text(EXAMPLE, encoding="utf-8")
    monkeypatch.delitem(sys.path_importer_cache, str(tmp_path), raising=False)
    yield
    METHODS.pop("bnm", None)
    sys.modules.pop("my_methods", None)


def test_the_list_says_what_each_method_needs(run):
    listed = {entry["name"]: entry for entry in run("methods --json")}
    assert listed.keys() == METHODS.keys()
    assert all(entry["summary"].endswith(".") for entry in listed.values())
    assert (listed["shot"]["verbs"], listed["shot"]["needs"]) == (["adapt"], [])
    assert listed["mdd"]["verbs"] == ["adapt", "stream"]
    assert listed["hrn-cdan"]["needs"] == ["the memory or --source", "a model trained with --source-heads cdan"]
    assert listed["mdd"]["settings"]["margin"] == {
        "type": "float",
        "defaults": {"small": 4.0, "frozen": 4.0, "partial": 4.0, "fine-tuned": 4.0},
        "verbs": ["adapt", "stream"],
    }
    assert [listed["mdd"]["settings"][name]["verbs"] for name in ("steps", "repeats")] == [["adapt"], ["stream"]]
    text = run("methods").out
    assert all(f"{name} (" in text for name in METHODS)


def test_one_method_shows_its_defaults(run):
    text = run("methods double-head-paper").out
    assert re.search(r"setting +type +small +frozen +partial +fine-tuned", text)
    assert re.search(r"as_printed +bool +false +false +false +false", text)
    assert "hrn" not in text


def test_the_page_has_every_offline_method_and_setting():
    for name, recipe in METHODS.items():
        if "adapt" in recipe.verbs and recipe.__module__.startswith("dhd."):
            missing = [word for word in (name, *recipe.Settings.__dataclass_fields__) if f"`{word}`" not in PAGE]
            assert not missing, name


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method hrn_dann", "Did you mean 'hrn-dann'"),
        ("--method SHOT", "Did you mean 'shot'"),
        ("--method tent", "tent is a method for stream"),
        ("--method mdd --set margins=2", "Did you mean 'margin'"),
        ("--method shot --set gamma=1", "There is no setting 'gamma'"),
        ("--method dann --set target_view=stronk", "Did you mean 'strong'"),
        ("--method cdan --set entropy=maybe", "entropy is true or false"),
        ("--method dine --source target.npz", "dine uses no source images"),
        ("--plugin no_such_module", "--plugin no_such_module"),
    ],
)
def test_a_mistake_is_named(run, files, tmp_path, flags, message):
    assert message in run(f"adapt m.dhd target.npz --out n.dhd {flags}", status=2).err
    assert not list(tmp_path.glob("n.dhd*"))


def test_a_misspelt_name_in_the_list_gets_the_nearest(run):
    assert "Did you mean 'coral'" in run("methods corral", status=2).err


@pytest.mark.parametrize("kind", ["dann", "cdan"])
def test_a_missing_scalar_head_says_how_to_get_one(model, handwritten, kind):
    model = model.copy_to(torch.device("cpu"))
    del model.source.scalar_heads[kind]
    with pytest.raises(dhd.DhdError, match=f"--source-heads margin,{kind}"):
        dhd.adapt(model, handwritten[0], method=f"hrn-{kind}")


def test_only_an_adaptation_under_a_new_name_registers():
    with pytest.raises(dhd.DhdError, match="one of dhd's own"):
        register("shot")(type("Mine", (Adaptation,), {}))
    with pytest.raises(dhd.DhdError, match="has to be a subclass"):
        register("mine")(dict)
    undecorated = type("Settings", (Adaptation.Settings,), {"__annotations__": {"weight": float}, "weight": 1.0})
    with pytest.raises(dhd.DhdError, match="@dataclass"):
        register("mine")(type("Mine", (Adaptation,), {"Settings": undecorated}))
    assert "mine" not in METHODS


def test_the_pages_example_runs_as_a_plugin(run, files, example):
    assert len(EXAMPLE.splitlines()) < 40
    run("methods bnm", status=2)
    (listed,) = run("methods bnm --plugin my_methods --json")
    assert "weight" in listed["settings"]
    adapted = run("adapt m.dhd target.npz --out n.dhd --plugin my_methods --method bnm --set weight=2 --steps 3 --json")
    assert (adapted["history"][-1]["method"], adapted["history"][-1]["settings"]["weight"]) == ("bnm", 2)
    # The file needs no plugin.
    del METHODS["bnm"]
    assert run("info n.dhd --json")["history"] == adapted["history"]


def test_the_pages_example_computes_what_it_says(setup, batch, example):
    exec(EXAMPLE, {"__name__": __name__})
    method = build("bnm", setup, weight=0.7)
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    singular = torch.linalg.svdvals(twin.network.classifier(target).softmax(1))
    loss = task_loss(twin, source, batch.labels) - 0.7 * singular.sum() / len(target)
    assert_same_update(method, twin, batch, {"network": loss})
