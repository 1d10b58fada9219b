"""A stopped run goes on to the weights of an unbroken one. benchmarks/kills.py does it with real signals and timing."""

from contextlib import suppress

import numpy as np
import pytest
import torch

import dhd
from dhd.methods.settings import Schedule
from dhd.training import checkpoint
from dhd.training.checkpoint import Checkpoint
from dhd.training.trainer import Trainer

pytestmark = pytest.mark.slow


@pytest.fixture
def stop_every(monkeypatch):
    """Checkpoint after each step, and stop as Ctrl-C does in the middle of every n-th. Returns the steps taken."""
    monkeypatch.setattr(Checkpoint, "due", True)
    step = Trainer.step

    def arm(period):
        taken = []

        def stopping(trainer, *arguments):
            step(trainer, *arguments)
            taken.append(trainer)
            if len(taken) % period == 0:
                raise KeyboardInterrupt

        monkeypatch.setattr(Trainer, "step", stopping)
        return taken

    return arm


def until_done(run):
    for _ in range(20):
        with suppress(KeyboardInterrupt):
            return run()
    raise AssertionError("The run makes no progress.")


@pytest.mark.parametrize(
    ("method", "frozen"),
    [("double-head", False), ("double-head", True), ("dann", False), ("ent", True), ("double-head-kd", True)],
)
def test_adapt(method, frozen, model, frozen_model, handwritten, stop_every, same_weights, tmp_path):
    def run(**options):
        start = frozen_model if frozen else model
        return dhd.adapt(start, handwritten[0][:60], method=method, steps=7, select=method == "dann", **options)

    unbroken, taken = run(), stop_every(3)
    resumed = until_done(lambda: run(checkpoint=tmp_path / "run", resume=True))
    assert len(taken) == 10  # Each stop cost only the step that it cut short.
    assert same_weights(resumed, unbroken)
    assert resumed.verdict == unbroken.verdict


def test_the_best_checkpoint_from_before_a_stop_is_not_lost(
    model, handwritten, stop_every, same_weights, tmp_path, monkeypatch
):
    def run(**options):
        return dhd.adapt(model, handwritten[0], steps=120, **options)

    rate = Schedule.rate
    monkeypatch.setattr(Schedule, "rate", lambda *given: 1000 if given[1] > 110 else rate(*given))
    unbroken = run()
    assert 0 < unbroken.verdict.step <= 90  # The last steps wrecked the weights.
    stop_every(100)
    resumed = until_done(lambda: run(checkpoint=tmp_path / "run", resume=True))
    assert same_weights(resumed, unbroken)
    assert resumed.verdict == unbroken.verdict


@pytest.mark.parametrize("method", ["dine", "hd-shot"])
def test_stages_that_reset_and_freeze(method, printed, handwritten, stop_every, same_weights, tmp_path, monkeypatch):
    monkeypatch.setattr("dhd.source.heads._FEWEST_STEPS", 2)
    model = dhd.train([part[:40] for part in printed], size=12, augment="affine", settings={"steps": 2})

    def run(**options):
        return dhd.adapt(model, handwritten[0][:40], method=method, steps=6, settings={"target_batch": 8}, **options)

    unbroken = run()
    stop_every(3)
    assert same_weights(until_done(lambda: run(checkpoint=tmp_path / "run", resume=True)), unbroken)


def small_training(printed, **options):
    settings = {"steps": 5, "head_epochs": 3, "source_batch": 8}
    images = tuple(part[:60] for part in printed)
    return dhd.train(images, **{"size": 12, "augment": "affine", "settings": settings, **options})


def test_train(printed, stop_every, same_weights, tmp_path):
    unbroken = small_training(printed, source_heads="dann")
    stop_every(3)
    resumed = until_done(lambda: small_training(printed, source_heads="dann", checkpoint=tmp_path / "run", resume=True))
    assert same_weights(resumed, unbroken)
    assert torch.equal(resumed.source.memory.images, unbroken.source.memory.images)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"steps": 3}, "steps"),
        ({"settings": {"gamma": 0.7}}, "gamma"),
        ({"method": "double-head-paper"}, "method"),
        ({"target": slice(1, 21)}, "target"),
        ({"shares": "equal"}, "shares"),
        ({"learn_from": (np.zeros((1, 8, 8), np.uint8), [0])}, "labels"),
    ],
)
def test_another_run_is_refused(change, named, model, handwritten, tmp_path):
    def run(target=slice(20), steps=1, **options):
        dhd.adapt(model, handwritten[0][target], steps=steps, checkpoint=tmp_path / "run", resume=True, **options)

    run()
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(dhd.DhdError, match=f"differs in .*{named}"):
        run(**change)
    assert (tmp_path / "run").read_bytes() == before


def test_other_labels_and_another_model_are_refused(printed, model, adapted, tmp_path):
    small_training(printed, checkpoint=tmp_path / "train")
    with pytest.raises(dhd.DhdError, match="differs in source"):
        small_training((printed[0], 3 - printed[1]), checkpoint=tmp_path / "train", resume=True)
    dhd.adapt(model, printed[0][:9], steps=1, checkpoint=tmp_path / "adapt")
    with pytest.raises(dhd.DhdError, match="differs in model"):
        dhd.adapt(adapted, printed[0][:9], steps=1, checkpoint=tmp_path / "adapt", resume=True)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_cut_off_checkpoint_is_named(kept, tmp_path):
    path = tmp_path / "run"
    Checkpoint(path, {}, resume=False).write({"weights": torch.ones(9000)})
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(dhd.DhdError, match="damaged"):
        Checkpoint(path, {}, resume=True)


def test_a_checkpoint_that_is_damaged_inside_is_named(tmp_path):
    path = tmp_path / "run"
    Checkpoint(path, {}, resume=False).write({"weights": torch.ones(9000)})
    content = path.read_bytes()
    path.write_bytes(content[:9000] + bytes(4096) + content[9000 + 4096 :])
    with pytest.raises(dhd.DhdError, match="damaged"):
        Checkpoint(path, {}, resume=True)


@pytest.mark.parametrize("verb", ["train", "adapt"])
def test_any_broken_image_stops_a_run_before_its_first_step(verb, model, printed, save_folders, tmp_path, monkeypatch):
    """With --skip-bad the data is another, so no checkpoint would save the work done until then."""
    monkeypatch.setattr(Trainer, "step", lambda *_: pytest.fail("A step was taken."))
    folder = save_folders(tmp_path, *(part[:60] for part in printed))
    for path in sorted(folder.rglob("*.png"))[::6]:
        whole = path.read_bytes()
        path.write_bytes(whole[:60])
        with pytest.raises(dhd.DhdError, match=path.name):
            dhd.train(folder, size=8) if verb == "train" else dhd.adapt(model, folder)
        path.write_bytes(whole)


@pytest.mark.parametrize(("cost", "period"), [(0.01, 8), (0.15, 8), (1.0, 50)])
def test_checkpoints_are_frequent_unless_that_costs_over_two_percent(cost, period, monkeypatch, tmp_path):
    now = [0.0]
    monkeypatch.setattr(checkpoint, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(torch, "save", lambda *_: now.__setitem__(0, now[0] + cost))
    file = Checkpoint(tmp_path / "run", {}, resume=False)
    file.write({})
    now[0] += period - 0.1
    assert not file.due
    now[0] += 0.2
    assert file.due
