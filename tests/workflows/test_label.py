import csv
import io
import json
import re
import socket
from functools import partial
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from PIL import Image
from scipy.stats import norm

import dhd
from dhd.data import open_images
from dhd.labelling.overlap import has_taught
from dhd.scores.weighted import WATCHED
from dhd.workflows import label as workflow
from tests.shell import run_script
from tests.sittings import attended, fetch, give, serving

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*images left")]


@pytest.fixture(autouse=True)
def targets(monkeypatch):
    """What each `adapt` saw. It takes few steps."""
    seen = []
    monkeypatch.setattr(
        workflow, "adapt", lambda *given, **more: seen.append(given[1]) or dhd.adapt(*given, steps=40, **more)
    )
    return seen


@pytest.fixture
def start(model, handwritten, tmp_path):
    def start(target=handwritten[0], **options):
        return serving(partial(dhd.label, model, target, tmp_path / "l.csv", witness="none", device="cpu", **options))

    return start


@pytest.fixture(scope="module")
def truth(handwritten):
    known = {image.tobytes(): int(label) for image, label in zip(*handwritten, strict=True)}
    return lambda picture: known[Image.open(io.BytesIO(picture)).convert("L").tobytes()]


def rows_of(path):
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8"))))


def test_the_verdict_has_the_files_weights_and_the_pages_interval(start, truth, model, handwritten, tmp_path):
    link, result = start(goal=0.4, out=tmp_path / "n.dhd")
    places = give(link, 32, truth)
    fetch(
        link, "answers", {"image": places[0], "answer": "none of these", "was": fetch(link, "answers")["answers"][0][1]}
    )
    standing, ending = fetch(link, "standing"), fetch(link, "finish", {})
    verdict, rows = result.result().verdict, rows_of(tmp_path / "l.csv")[1:]
    assert (standing["headline"], standing["done"]) == ("Ship: you can finish", True)
    assert (ending["headline"], verdict.decision) == ("Ship", "ship")
    places, weights = [int(row["image"]) for row in rows], np.array([float(row["dhd_weight"]) for row in rows])
    assert [int(row["label"]) for row in rows] == handwritten[1][places].tolist()
    right = np.equal(model.predict(handwritten[0][places]).labels, [row["label"] for row in rows])
    assert verdict.measured.accuracy.before == pytest.approx(np.average(right, weights=weights))
    count, share = weights.sum() ** 2 / (weights**2).sum(), verdict.measured.accuracy.after
    # Wilson's ends are the accuracies from which the measured one lies so many deviations away.
    low = verdict.accuracy_interval.after[0]
    assert norm.cdf(share, low, np.sqrt(low * (1 - low) / count)) == pytest.approx(norm.cdf(WATCHED))
    assert int(re.search(r"likely (\d+)%", standing["step"])[1]) == pytest.approx(100 * low, abs=5)
    assert len(dhd.load(tmp_path / "n.dhd").learnt_from) - len(model.learnt_from) == verdict.measured.labels == 31


def test_it_goes_on_from_a_round_of_suggest_and_from_its_own_file(start, truth, model, handwritten, tmp_path):
    names = dhd.suggest(model, handwritten[0], 12, witness="none")
    rows = [f"{name},{handwritten[1][int(name)]},\n" for name in names[1:]]
    (tmp_path / "l.csv").write_text("".join(["image,label,note\n", f"{names[0]},,none of these\n", *rows]))
    link, result = start()
    assert fetch(link, "standing")["step"].startswith("By 11 labels")
    fetch(link, "finish", {})
    assert result.result().verdict.measured.watched
    states = []
    for count in 3, 0:
        link, result = start()
        give(link, count, truth)
        states.append((fetch(link, "answers"), fetch(link, "standing"), fetch(link, "finish", {}), result.result()))
    assert states[0][:3] == states[1][:3]
    assert len(states[1][0]["answers"]) == len({row["image"] for row in rows_of(tmp_path / "l.csv")}) == 15
    others = dhd.suggest(model, handwritten[0], len(handwritten[0]), learn_from=tmp_path / "l.csv", witness="none")
    assert names[0] not in others


def test_check_images_teach_nothing_and_calibrate(start, truth, handwritten, targets, tmp_path):
    link, result = start(error=0.3, out=tmp_path / "n.dhd")
    give(link, 11, truth)
    needed = int(re.fullmatch(r"Label (\d+) more check images", fetch(link, "standing")["headline"])[1])
    give(link, needed + 5, truth)
    assert "at most 30% of the answers" in fetch(link, "finish", {})["step"]
    checks = [int(row["image"]) for row in rows_of(tmp_path / "l.csv") if row["dhd_check"]]
    calibrated = dhd.load(tmp_path / "n.dhd")
    assert (calibrated.calibration.error, calibrated.calibration.images) == (0.3, len(checks)) == (0.3, needed + 1)
    assert result.result().verdict.measured.labels == 15
    assert not has_taught(open_images(handwritten[0][checks]), calibrated).any()
    assert not {int(targets[0].name(at)) for at in range(len(targets[0]))} & set(checks)


@pytest.mark.parametrize(
    ("count", "why"), [(0, "No check image has a label"), (45, "These labels prove no error rate")]
)
def test_a_promise_that_is_not_proven_is_not_made(start, truth, count, why, tmp_path):
    link, result = start(error=0.3, out=tmp_path / "n.dhd")
    give(link, min(count, 10), truth)
    give(link, count - 10, lambda picture: (truth(picture) + 1) % 4)
    with pytest.warns(UserWarning, match="does not promise it"):
        assert why in fetch(link, "finish", {})["step"]
    assert result.result().calibration is dhd.load(tmp_path / "n.dhd").calibration is None


def test_the_server_gives_only_the_targets_images_to_its_own_link(start, handwritten, save_folders, model, tmp_path):
    field = save_folders(tmp_path / "field", handwritten[0][:20], "x" * 20)
    save_folders(tmp_path / "other", handwritten[0][20:21], "x")
    (tmp_path / "l.csv").write_text("image,label\nother/x/0.png,1\n")
    link, result = start(field)
    address, place = urlsplit(link), fetch(link, "answers")["next"]

    def status(path, body=None, base=link, **headers):
        try:
            return build_opener(ProxyHandler({})).open(Request(base + path, body, headers)).status
        except HTTPError as error:
            return error.code

    assert address.hostname == "127.0.0.1"
    assert [status(f"images/{index}") for index in range(22)] == [200] * 20 + [404] * 2
    assert {status(path) for path in ("images/-1", "images/x/0.png", "images/../../l.csv", "static/ask.js")} == {404}
    for base in f"http://{address.netloc}/", f"{link[:-2]}/":
        assert {status(path, base=base) for path in ("", "answers", "images/0", "standing")} == {404}
    assert (status("answers", Host="localhost:9"), status("answers", Host="example.com")) == (200, 400)
    before = (tmp_path / "l.csv").read_bytes()
    for image, answer in (
        (place, 4),
        (place, -1),
        (place, True),
        (place, "cat"),
        (20, 0),
        ((place + 1) % 20, 0),
        ([], 0),
    ):
        body = json.dumps({"image": image, "answer": answer, "was": None}).encode()
        assert status("answers", body, **{"Content-Type": "application/json"}) == 400
    assert (tmp_path / "l.csv").read_bytes() == before
    with pytest.raises(dhd.DhdError, match="another run is writing it"):
        dhd.label(model, field, tmp_path / "l.csv")
    fetch(link, "finish", {})
    assert has_taught(open_images(tmp_path / "other"), result.result()).all()


def test_what_can_be_refused_is_refused_before_the_first_label(start, handwritten, model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, message in (
            ({"goal": 90}, "between 0 and 1"),
            ({"error": 5}, "between 0 and 1"),
            ({"error": 0.01}, "takes at least 300"),
            ({"port": taken.getsockname()[1]}, "cannot be used"),
            ({"out": tmp_path / "l.csv"}, "two outputs"),
        ):
            with pytest.raises(dhd.DhdError, match=message):
                start(**options)
    with pytest.raises(dhd.DhdError, match=r"must end in \.csv"):
        dhd.label(model, handwritten[0], tmp_path / "l.json")
    assert not list(tmp_path.iterdir())


def test_the_command_prints_one_json_value(model, handwritten, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    np.savez("t.npz", images=handwritten[0])
    with attended(3):
        printed = json.loads(
            run_script("dhd label m.dhd t.npz --labels l.csv --out n.dhd --goal 0.9 --witness none --json")
        )
    assert (printed["out"], printed["verdict"]["goal"], printed["verdict"]["measured"]["labels"]) == ("n.dhd", 0.9, 3)
