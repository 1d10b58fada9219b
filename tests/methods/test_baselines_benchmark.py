"""The benchmark that holds every method above a floor, on the tests' digits in place of MNIST and USPS."""

import numpy as np
import pytest
import typer

import dhd
from benchmarks import baselines


@pytest.fixture
def folder(tmp_path, model, printed):
    (tmp_path / "digits").mkdir()
    np.savez(tmp_path / "digits" / "usps_train.npz", images=printed[0][:40], labels=printed[1][:40])
    model.save(tmp_path / "source_small_mnist_0.dhd")
    return tmp_path


def test_it_scores_the_last_step(folder, model, printed, capsys):
    test = printed[0][40:140], printed[1][40:140]
    np.savez(folder / "digits" / "usps_test.npz", images=test[0], labels=test[1])
    baselines.main(folder, folder, seeds=1, steps=2, methods="mdd")
    expected = 100 * dhd.adapt(model, printed[0][:40], method="mdd", steps=2).evaluate(test).accuracy
    assert f"| `mdd` | {expected:.1f} | {expected:.1f} |" in capsys.readouterr().out


def test_it_fails_below_the_floor(folder, printed, capsys):
    np.savez(folder / "digits" / "usps_test.npz", images=printed[0][:40], labels=(printed[1][:40] + 1) % 4)
    with pytest.raises(typer.Exit) as stop:
        baselines.main(folder, folder, seeds=1, steps=2, methods="replay")
    assert stop.value.exit_code == 1
    assert "Below 60%: replay" in capsys.readouterr().err


def test_a_row_has_the_spread_and_the_worst_seed():
    assert list(baselines.table({"shot": [0.9, 0.7, 0.8]}))[1] == "| `shot` | 80.0 ± 10.0 | 70.0 |"
