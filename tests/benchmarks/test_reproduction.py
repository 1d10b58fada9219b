from dataclasses import replace

import numpy as np
import pytest
import torch

import dhd
from benchmarks.reproduction import central_claim
from benchmarks.reproduction.__main__ import main
from benchmarks.reproduction.frozen import FrozenRuns
from benchmarks.reproduction.measure import Bench, drawn
from benchmarks.reproduction.presets import PRESETS
from benchmarks.reproduction.studies import STUDIES, UNADAPTED
from benchmarks.reproduction.tables import Results, tables
from dhd.data import open_labelled
from dhd.methods import method_named
from dhd.model.tuning import Tuning
from dhd.source.training import TrainSettings
from dhd.training.runtime import Runtime

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["double-head-kd", "dine", "mdd"])
def test_the_short_way_on_a_frozen_backbone_gives_adapts_weights(frozen_model, handwritten, printed, method):
    target = open_labelled(tuple(part[:60] for part in handwritten))
    source = drawn(open_labelled(printed), 5, seed=0) if method == "mdd" else None
    runs = FrozenRuns(Runtime.choose("cpu"))
    schedule = method_named(method).Settings.defaults(Tuning.FROZEN).updated({"steps": 9})
    ours = runs.adapt(frozen_model, target.images, method, schedule, 1, source)
    theirs = dhd.adapt(frozen_model, target.images, method=method, steps=9, seed=1, source=source, device="cpu")
    torch.testing.assert_close(ours.network.state_dict(), theirs.network.state_dict(), rtol=0, atol=0)
    assert runs.accuracy(ours, target) == theirs.evaluate(target).accuracy


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_every_setting_exists_and_reaches_every_method(preset):
    changes = preset.train.get("settings", {})
    assert changes.items() <= vars(TrainSettings().updated(changes)).items()
    for recipe in (recipe for study in STUDIES.values() for recipe in study.rows.values()):
        if recipe.method != UNADAPTED:
            changes = {**preset.settings, **recipe.settings}
            assert changes.items() <= vars(method_named(recipe.method).Settings().updated(changes)).items()


def test_a_table_sets_published_beside_measured_and_owns_up_to_missing_seeds():
    def recall(run):
        finished = run.recipe.method == "double-head-paper" and (run.task, run.seed) != (("webcam", "dslr"), 2)
        return {"forgetting": (1 + run.seed) / 100} if finished else None

    lines = list(tables(Results(STUDIES["table-2"], 3, recall), "frozen"))
    cells = dict(zip(lines[3].split(" | "), lines[-1].split(" | "), strict=True))
    assert "frozen" in lines[1]
    assert cells["D→A"] == "2.0 ± 1.0 *(3.7)*"
    assert cells["W→D"] == f"1.5 ± {np.std([1, 2], ddof=1):.1f} (2 of 3 seeds) *(1.0)*"
    assert cells["Mean |"].endswith("(2 of 3 seeds) *(2.0)* |")


def test_the_command_measures_what_adapt_gives_and_keeps_it(printed, handwritten, tmp_path, monkeypatch, capsys):
    (tmp_path / "digits").mkdir()
    source, target, test = (
        tuple(part[rows] for part in data)
        for data, rows in ((printed, slice(60)), (handwritten, slice(40)), (handwritten, slice(40, 140)))
    )
    for name, (images, labels) in {"mnist_train": source, "usps_train": target, "usps_test": test}.items():
        np.savez(tmp_path / "digits" / f"{name}.npz", images=images, labels=labels)
    short = PRESETS["paper-short"]
    monkeypatch.setitem(PRESETS, "tiny", replace(short, name="tiny", whole_memory=False))
    monkeypatch.setattr(central_claim, "STEPS", 5)

    def printed_by_the_command():
        studies, only = ["gamma-digits", "discrepancy-digits"], "gamma=1|unadapted"
        main(tmp_path, tmp_path / "out", studies, preset="tiny", seeds=1, steps=3, only=only, device="cpu")
        return capsys.readouterr().out

    text = printed_by_the_command()
    model, settings = dhd.train(source, device="cpu", **short.train), {**short.settings, "gamma": 1, "steps": 3}
    adapted = dhd.adapt(model, target[0], method="double-head-paper", settings=settings, device="cpu")
    assert f"| 1 | {100 * adapted.evaluate(test).accuracy:.1f} |" in text
    assert f"| {dhd.theory(model, target[0], steps=5, device='cpu').target_coefficient:.3g} |" in text
    assert (tmp_path / "out" / "reproduction-tiny" / "gamma-digits.png").exists()
    monkeypatch.delattr(Bench, "measure")
    assert printed_by_the_command() == text
