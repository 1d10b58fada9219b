"""`--by`, against a run on each site's images alone."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data.demo_digits import printed_digits
from tests.clusters import pretended_ray  # noqa: F401

HOME, AWAY = "a-printed", "z-written"


@pytest.fixture(scope="module")
def root(tmp_path_factory, model, handwritten, save_folders):
    """The same images as site/class/image, as class/site/image, and in a table. Few are from the strange site."""
    root, (images, labels) = tmp_path_factory.mktemp("sites"), printed_digits(500, seed=1)
    model.save(root / "m.dhd")
    save_folders(root / "sites" / HOME, images[labels < 4], labels[labels < 4])
    save_folders(root / "sites" / AWAY, *(part[:14] for part in handwritten))
    rows = ["image,label,Camera"]
    for path in sorted(root.glob("sites/*/*/*")):
        rows.append(f"{path.relative_to(root)},{path.parent.name}, {path.parent.parent.name}")
    for path in root.glob("sites/*/*"):
        shutil.copytree(path, root / "classes" / path.name / path.parent.name)
    (root / "table.csv").write_text("\n".join(rows))
    return root


def run(line):
    return CliRunner().invoke(app, f"{line} --device cpu", catch_exceptions=False)


@pytest.mark.filterwarnings("error:.*first-level")
@pytest.mark.parametrize(("data", "by"), [("table.csv", "camera"), ("table.csv", "folder"), ("sites", "folder")])
def test_each_site_has_the_figures_that_it_has_alone_and_the_worst_is_first(model, root, data, by):
    scores, drift = dhd.evaluate(model, root / data, by=by), dhd.drift(model, root / data, by=by, top=0)
    assert list(scores.by) == list(drift.by) == [AWAY, HOME]
    assert scores.accuracy == model.evaluate(root / "table.csv").accuracy
    for site in HOME, AWAY:
        alone = model.evaluate(root / "sites" / site)
        assert (scores.by[site].accuracy, scores.by[site].confusion) == (alone.accuracy, alone.confusion)
        alone = model.drift(root / "sites" / site, top=0)
        assert drift.by[site] == replace(alone, score=pytest.approx(alone.score, abs=1e-4))


@pytest.mark.filterwarnings("ignore:.*first-level")
def test_a_class_folder_is_no_site(model, root):
    assert list(dhd.evaluate(model, root / "classes", by="folder").by) == [AWAY, HOME]
    with pytest.raises(dhd.DhdError, match="no image is in a folder that could be its site"):
        dhd.evaluate(model, root / "sites" / HOME, by="folder")


def test_a_site_is_one_however_it_is_spelt_and_an_empty_cell_is_kept(model, root):
    names = sorted(path.relative_to(root) for path in root.glob(f"sites/{HOME}/0/*"))
    rows = [f"{name},{site}" for name, site in zip(names, ["Z\u00fcrich", "Zu\u0308rich", ""], strict=False)]
    (root / "odd.csv").write_text("\n".join(["image,folder", *rows]), "utf-8")
    sites = dhd.drift(model, root / "odd.csv", by="folder").by
    assert {site: one.n for site, one in sites.items()} == {"Z\u00fcrich": 2, "": 1}
    with pytest.raises(dhd.DhdError, match=r"odd\.csv.*camera"):
        dhd.drift(model, root / "odd.csv", by="camera")


@pytest.mark.filterwarnings("ignore:.*have taught")
def test_images_that_taught_the_model_flatter_no_site(model, printed, tmp_path):
    images, labels = (part[:40].copy() for part in printed)
    images[30:] = images[30:].transpose(0, 2, 1).copy()
    np.savez(tmp_path / "d.npz", images=images, labels=labels, site=["old"] * 20 + ["mixed"] * 20)
    scores = dhd.evaluate(model, tmp_path / "d.npz", by="site", against=model)
    new = model.evaluate((images[30:], labels[30:]))
    assert sum(one.taught for one in scores.by.values()) == scores.taught > 20
    assert scores.untaught.by["mixed"] == scores.by["mixed"].untaught
    assert len(scores.untaught.by["mixed"].mistakes) == len(new.mistakes)
    assert scores.untaught.by["mixed"].against.difference == 0


@pytest.mark.slow
def test_the_terminal_json_and_page_name_the_worst_site(root, monkeypatch):
    monkeypatch.chdir(root)
    for verb, said in ("evaluate", f"The worst of 2 sites is '{AWAY}'"), ("drift", f"drifted, 1 of 2: '{AWAY}'"):
        text = run(f"{verb} m.dhd table.csv --by camera --report r.html").stdout
        for shown in text, (root / "r.html").read_text("utf-8").replace("&#39;", "'"):
            table = shown.partition("Sites, the worst first")[2]
            assert 0 < table.index(AWAY) < table.index(HOME)
            assert said in shown
        assert list(json.loads(run(f"{verb} m.dhd table.csv --by camera --json").stdout)["by"]) == [AWAY, HOME]


def test_a_site_that_the_whole_hides_fails_the_command(root, monkeypatch):
    monkeypatch.chdir(root)
    assert run("drift m.dhd sites --fail-on-drift --false-alarms 1e-5").exit_code == 0
    assert run("drift m.dhd sites --fail-on-drift --false-alarms 1e-5 --by folder").exit_code == 3


@pytest.mark.usefixtures("pretended_ray")
def test_ray_gives_the_same_sites(model, root):
    here, there = (dhd.drift(model, root / "sites", by="folder", ray=ray, device="cpu") for ray in (None, True))
    assert [(site, one.n, one.drifted) for site, one in there.by.items()] == [
        (AWAY, 14, True),
        (HOME, here.n - 14, False),
    ]
    assert there.score == pytest.approx(here.score, abs=1e-4)
