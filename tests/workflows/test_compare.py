import csv
import importlib
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.methods.registry import METHODS
from dhd.scores.im_score import im_score

pytestmark = pytest.mark.slow

PLUGIN = """
from dhd.methods import register
from dhd.methods.replay import Replay

@register("=mine")
class Mine(Replay):
    def alignment(self, features, logits, batch):
        return {{"own": {weight} * logits.square().mean()}}
"""


@pytest.fixture
def target(handwritten):
    return tuple(part[:60] for part in handwritten)


@pytest.fixture
def compare(model, target, tmp_path):
    def compare(methods, model=model, images=target[0], **options):
        options = {"seeds": 1, "steps": 2, "keep": tmp_path / "runs", "device": "cpu", **options}
        return dhd.compare(model, images, methods, **options)

    return compare


def test_a_stream_method_is_scored_as_its_stream_ends(compare, model, target, tmp_path):
    np.savez(tmp_path / "t.npz", images=target[0], labels=target[1])
    model.save(tmp_path / "m.dhd")
    line = f"stream {tmp_path}/m.dhd {tmp_path}/t.npz --method tent --set lr=0.05 --out {tmp_path}/n.dhd --json"
    streamed = json.loads(CliRunner().invoke(app, line.split()).stdout)
    before, after = compare("tent:lr=0.05", steps=None, labelled=target).rows
    assert before["accuracy"] != after["accuracy"] == streamed["one_pass_accuracy"]
    assert (after["helped"], after["changed"] > 0) == (None, True)


@pytest.fixture
def started(monkeypatch):
    """The keywords of each call to `adapt`."""
    calls = []

    def adapt(*data, **options):
        calls.append(options)
        return dhd.adapt(*data, **options)

    monkeypatch.setattr("dhd.workflows.compare.adapt", adapt)
    return calls


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    def install(weight):
        (tmp_path / "compared_plugin.py").write_text(PLUGIN.format(weight=weight))
        sys.modules.pop("compared_plugin", None)
        importlib.import_module("compared_plugin")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield install
    METHODS.pop("=mine", None)


def test_each_run_is_adapts_and_each_row_their_summary(compare, model, target, printed):
    found = compare("self-training:lr=0.3", seeds=2, steps=4, labelled=target, source_test=printed)
    adapted = [
        dhd.adapt(model, target[0], method="self-training", settings={"lr": 0.3}, steps=4, seed=seed, device="cpu")
        for seed in range(2)
    ]
    accuracies = [one.evaluate(target).accuracy for one in adapted]
    forgotten = [model.evaluate(printed).accuracy - one.evaluate(printed).accuracy for one in adapted]
    # Two seeds may get the same number of images right, and never the same probabilities.
    information = [im_score(torch.from_numpy(one.predict(target[0]).probabilities)) for one in adapted]
    assert information[0] != information[1]
    assert [run["accuracy"] for run in found.runs] == accuracies
    assert [run["changed"] for run in found.runs] == [one.verdict.changed for one in adapted]
    unadapted, row = found.rows
    assert unadapted["accuracy"] == model.evaluate(target).accuracy
    assert unadapted["estimated_accuracy"] is None
    assert (row["seeds"], row["accuracy"]) == (2, pytest.approx(np.mean(accuracies)))
    assert (row["forgetting"], row["forgetting_std"]) == pytest.approx((np.mean(forgotten), np.std(forgotten, ddof=1)))
    assert (row["im"], row["im_std"]) == pytest.approx((np.mean(information), np.std(information, ddof=1)), abs=1e-5)


def test_settings_and_the_source_reach_the_methods_that_take_them(compare, started, frozen_model, printed):
    source = tuple(part[:40] for part in printed)
    found = compare(["mdd", "mdd:margin=3", "shot"], frozen_model, settings={"margin": 2}, source=source)
    assert [(call["settings"].get("margin"), call["source"] is not None) for call in started] == [
        (2, True),
        ("3", True),
        (None, False),
    ]
    assert all(run["accuracy"] is None and run["forgetting"] is not None for run in found.runs)


def test_a_stopped_comparison_goes_on(compare, started, target, tmp_path):
    first = compare("replay")
    longer = compare("replay", seeds=2, images=target[0][::-1].copy())
    assert [call["seed"] for call in started] == [0, 1]
    assert longer.runs[0] == first.runs[0]
    for path in (tmp_path / "runs").iterdir():
        path.write_text('{"accur')
    assert compare("replay").runs[0]["im"] == first.runs[0]["im"]
    compare("replay", resume=False)
    assert len(started) == 4


def test_a_run_is_repeated_when_anything_that_decides_it_changes(compare, started, model, target, printed, plugin):
    plugin(weight=0.1)
    images, labels = target
    changes = [
        {},
        {"images": images[1:]},
        {
            "model": replace(
                model,
                source=replace(
                    model.source, memory=replace(model.source.memory, labels=model.source.memory.labels.roll(1))
                ),
            )
        },
        {"settings": {"lr": 0.01}},
        {"labelled": target},
        {"labelled": (images, np.roll(labels, 1))},
        {"source_test": target},
        {"source_test": target, "source": tuple(part[:40] for part in printed)},
    ]
    for count, change in enumerate(changes, 1):
        compare("=mine", **change)
        assert len(started) == count, change
    compare("=mine")
    assert len(started) == len(changes)
    plugin(weight=0.2)
    compare("=mine")
    assert len(started) == len(changes) + 1


def test_a_method_that_diverges_stops_no_other(compare, plugin):
    plugin(weight="float('nan')")
    with pytest.warns(UserWarning, match="=mine failed with seed 0"):
        found = compare("=mine,replay")
    assert [(row["seeds"], row["im"] is None) for row in found.rows[1:]] == [(0, True), (1, False)]
    assert "no longer finite" in found.runs[0]["error"]
    with pytest.warns(UserWarning, match="failed"), pytest.raises(dhd.DhdError, match="No run finished"):
        compare("=mine")


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ("replay,shoot", {}, "Did you mean 'shot'"),
        (" , ", {}, "at least one method"),
        ("replay,mdd:margin", {}, "NAME:KEY=VALUE"),
        ("mdd:margin=2,lr=0.1", {}, "lr=0.1: .* between colons"),
        ("replay,shot:margin=2", {}, "shot:margin=2: There is no setting"),
        ("replay,mdd", {"settings": {"margn": 2}}, "Did you mean 'margin'"),
        ("replay", {"seeds": 0}, "seeds must be at least 1"),
        ("replay", {"source_test": (np.zeros((1, 8, 8), np.uint8), ["cat"])}, "does not know"),
        ("replay", {"keep": __file__}, "is a file"),
    ],
)
def test_mistakes_are_refused_before_any_run(compare, started, methods, options, message):
    with pytest.raises(dhd.DhdError, match=message):
        compare(methods, **options)
    assert not started


def test_the_command_prints_a_table_csv_and_json(model, target, plugin, tmp_path, monkeypatch):
    plugin(weight=0.1)
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    np.savez("t.npz", images=target[0], labels=target[1])
    line = "compare m.dhd t.npz --methods =mine,shot --labelled t.npz --seeds 2 --steps 2 --csv t.csv".split()  # noqa: SIM905
    text, value = (CliRunner().invoke(app, line + more, catch_exceptions=False).stdout for more in ([], ["--json"]))
    rows = json.loads(value)["rows"]
    assert f"{100 * rows[2]['accuracy']:.1f} ± {100 * rows[2]['accuracy_std']:.1f}" in text.splitlines()[3]
    assert "forgotten" not in text
    written = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row["method"] for row in written] == ["(unadapted)", "'=mine", "shot"]
    assert [(float(row["im"]), row["forgetting"]) for row in written] == [(row["im"], "") for row in rows]
    refused = CliRunner().invoke(app, [*line[:-1], "t.npz"])
    assert "is an input too" in str(refused.exception)
    refused = CliRunner().invoke(app, [*line[:-1], "runs", "--keep", "runs"])
    assert "two outputs" in str(refused.exception)
