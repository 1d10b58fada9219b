"""The one test that starts Ray, on loopback. Others pretend."""

import ipaddress
import os
import pickle
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.cluster import _Worker, connected
from dhd.data.images.stretches import STRETCH


def slow_once(images, folder):
    """Each reader leaves its process id. The first to reach a late image stays there, and another is broken."""

    class Images:
        def __len__(self):
            return len(images)

        def __getitem__(self, index):
            (folder / f"{os.getpid()}.reader").touch()
            if index == STRETCH + 9 and not (folder / "waiting").is_symlink():
                (folder / "waiting").symlink_to(str(os.getpid()))
                time.sleep(600)
            return "absent.png" if index == len(images) - 1 else images[index]

    return Images()


@pytest.mark.slow
def test_two_workers_give_one_row_an_image_though_one_is_killed(frozen_model, printed, tmp_path, monkeypatch):
    import ray

    model = frozen_model
    monkeypatch.setattr(ray, "init", partial(ray.init, num_cpus=2, object_store_memory=10**8))
    images = np.resize(printed[0], (3 * STRETCH + 1, *printed[0].shape[1:]))
    with connected(True), ThreadPoolExecutor() as pool, pytest.warns(UserWarning, match="1 of 769"):  # noqa: PT031
        job = pool.submit(dhd.predict, model, slow_once(images, tmp_path), ray=True, device="cpu")
        while not ((tmp_path / "waiting").is_symlink() or job.done()):
            time.sleep(0.1)
        ours = {one.pid: one for one in psutil.Process().children(recursive=True)}
        hosts = {link.laddr.ip for link in psutil.net_connections() if link.pid in ours and link.status == "LISTEN"}
        commands = [" ".join(one.cmdline()) for one in ours.values() if one.is_running()]
        ours[int((tmp_path / "waiting").readlink().name)].send_signal(signal.SIGKILL)
        made = job.result()
    alone = model.predict(images[:-1], device="cpu")
    assert made.images == [*alone.images, "768"]
    assert made.labels == [*alone.labels, ""]
    np.testing.assert_allclose(made.probabilities[:-1], alone.probabilities, atol=1e-5)
    np.testing.assert_allclose(made.drift[:-1], alone.drift, atol=1e-3)
    assert [index for index, error in enumerate(made.errors) if error] == [768]
    assert len(list(tmp_path.glob("*.reader"))) >= 2
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    # That process would ask the clouds' metadata addresses.
    assert any("raylet" in command for command in commands)
    assert not any("UsageStatsHead" in command for command in commands)
    assert not ray.is_initialized()


def test_a_wrong_address_or_device_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, device, message in (
            (f"127.0.0.1:{closed.getsockname()[1]}", "auto", "No Ray cluster answers at 127.0.0.1"),
            ("ray://127.0.0.1:10001", "auto", "HOST:PORT"),
            (True, "cuda:1", "auto, cpu or cuda"),
        ):
            with pytest.raises(dhd.DhdError, match=message), connected(address, device):
                pass


def test_the_environments_address_is_checked_too_and_shows_no_secret(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was asked."))
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001?token=secret")
    with pytest.raises(dhd.DhdError, match=r"and not a URL\. Run"), connected("auto"):
        pass


def test_a_worker_tells_the_cause_of_any_failure(monkeypatch):
    monkeypatch.setattr("ray.get", lambda sent: sent)
    (outcome,) = _Worker([lambda: {}.__getitem__])({"item": np.array([7])})["result"]
    with pytest.raises(dhd.DhdError, match="failed: KeyError: 7"):
        raise pickle.loads(outcome)[0]


@pytest.mark.parametrize(
    ("line", "address"),
    [
        ("m.dhd photos --ray", "local"),
        ("--ray m.dhd s3://bucket/photos", "local"),
        ("m.dhd --ray s3://bucket/photos", "local"),
        ("m.dhd photos --ray --probabilities", "local"),
        ("m.dhd --ray head:6379 photos", "head:6379"),
        ("m.dhd photos --ray=auto", "auto"),
        ("m.dhd photos", None),
    ],
)
def test_the_address_may_be_left_out(line, address, model, monkeypatch):
    asked = []
    monkeypatch.setattr("dhd.cli.options.claim", lambda *_, **__: None)
    monkeypatch.setattr("dhd.cli.predict.open_classifier", lambda *_: model)
    monkeypatch.setattr("dhd.model.passes.predicted", lambda *given: asked.append(given[4]) or (one for one in ()))
    assert CliRunner().invoke(app, ["predict", *line.split()], catch_exceptions=False).exit_code == 0
    assert asked == [address]
