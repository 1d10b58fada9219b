"""Pages of real runs, and of awkward contents, as Chromium shows them."""

import base64
import io
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix, recall_score

import dhd
from dhd.cli import main
from dhd.report.parts.content import Chart, Charts, Content, Example, FeatureMap, Gallery, Group, Number, WorstClass
from dhd.report.parts.page import write_page
from dhd.report.parts.scores import class_table, site_table
from dhd.report.parts.thumbnails import thumbnail
from dhd.scores.metrics import scores_of_counts

pytestmark = pytest.mark.slow

PHONE, DESKTOP = 360, 1200
NAMES = [
    "<script>document.title='ran'</script>",
    "<img src=beside.png>",
    "\"'><b id=stray onclick=x>",
    "&amp; $x_1^2$ {{ 7*7 }}",
    "</style></title><!--",
    "猫 قطة",
]


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def sections(page):
    return page.eval_on_selector_all("main > :is(header, section)", "all => all.map(one => one.id || one.localName)")


def matrices(page):
    counts = "row => [...row.querySelectorAll('td[title]')].map(cell => Number(cell.textContent))"
    return page.eval_on_selector_all(".matrix", f"all => all.map(table => [...table.rows].slice(1).map({counts}))")


def assert_sound(seen):
    page = seen.page
    assert seen.requests == []
    assert page.locator("script, a, iframe, object, form").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def assert_first_screen(page, *names):
    """The decision, its evidence, the worst class and the next step need no scrolling. The page has `names`."""
    for part in "h1", ".lead .value", ".worst", ".next", "time":
        box = page.locator(f"header {part}").bounding_box()
        assert box["y"] + box["height"] <= page.viewport_size["height"], part
    assert all(name in page.inner_text(".subject") for name in names)


def run(line):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["dhd", *map(str, line)])
        with pytest.raises(SystemExit) as stop:
            main()
    assert stop.value.code == 0


def everything(classes, name="file.png"):
    """A page with every part, in which `name` stands wherever a user's text can."""
    random, count = np.random.default_rng(0), len(classes)
    labels = np.arange(count)
    layout = FeatureMap(labels[:10].tolist(), random.random((count, 2)), labels, random.random((count, 2)), labels)
    picture = thumbnail(np.zeros((8, 8, 3), np.uint8))
    per_class, confusion = scores_of_counts(random.poisson(30 / count, (count, count)), classes)
    pictures = [Example(one, one, "50%", one, picture) for one in classes[:18]]
    return Content(
        title="Report",
        headline=name,
        summary=name,
        subject={"Model": name},
        evidence=Number(name, "50%", "40%", name),
        worst=WorstClass("Worst class", classes[0], name, pictures[:4]),
        advice=[name, name],
        classes=classes,
        galleries=[
            Gallery("changed", name, name, [Group(pictures, name, name)]),
            Gallery("uncertain", name, name, [Group([Example(one) for one in classes[:18]]), Group([])], beside=True),
        ],
        confusions={"After": confusion},
        curves=Charts("Curves", "step", [Chart(name, {one: [(1, 2.0), (2, 1.0)] for one in classes[:5]})]),
        tables=[class_table(per_class, confusion)],
        sites=site_table([("site", "images"), *((one, "1") for one in classes[:30])], name),
        shares={"Source": random.dirichlet(np.ones(count)), "After": random.dirichlet(np.ones(count))},
        maps={"After": layout},
        facts={name: name},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model, handwritten, save_folders):
    folder = tmp_path_factory.mktemp("report")
    model.save(folder / "m.dhd")
    save_folders(folder / "target", *handwritten)
    return folder


@pytest.fixture(scope="module")
def adaptation(folder):
    target, report = folder / "target", folder / "adapt.html"
    flags = ["--steps", 60, "--no-select", "--labelled", target, "--report", report, "--device", "cpu"]
    run(["adapt", folder / "m.dhd", target, "--out", folder / "n.dhd", *flags])
    return report


@pytest.fixture(scope="module")
def predictions(folder, adaptation):
    return [dhd.load(folder / name).predict(folder / "target", device="cpu") for name in ("m.dhd", "n.dhd")]


def test_the_watch_would_see_a_request_and_a_script(visit, tmp_path):
    (tmp_path / "r.html").write_text("".join(NAMES[:2]))
    seen = visit(tmp_path / "r.html")
    assert seen.requests == [(tmp_path / "beside.png").as_uri()]
    assert seen.page.title() == "ran"


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_an_adaptation_shows_every_part_with_the_verdict_first(visit, adaptation, folder, width):
    seen = visit(adaptation, width)
    assert_sound(seen)
    assert_first_screen(seen.page, "m.dhd", "target")
    galleries, plots = {"fixed", "worst", "mistakes", "changed", "uncertain"}, {"curves", "shares", "maps", "drift"}
    assert set(sections(seen.page)) >= {"figures", *galleries, "confusion", "classes", *plots, "facts"}
    assert seen.page.locator(".worst img").count() > 0
    assert seen.page.locator("#worst .heatmap").count() > 0
    assert texts(seen.page, "#maps h3") == ["Before", "After"]
    assert {"gain by the vote", "Loss: task"} <= set(texts(seen.page, "#curves h3"))
    assert str(folder) not in adaptation.read_text()


def test_its_counts_are_those_of_the_saved_models(visit, adaptation, predictions):
    page = visit(adaptation).page
    truth = [name[0] for name in predictions[0].images]
    assert matrices(page) == [confusion_matrix(truth, one.labels).tolist() for one in predictions]
    shares = [[f"{np.mean(np.equal(one.labels, name)):.1%}" for one in predictions] for name in "0123"]
    assert np.reshape(texts(page, ".shares dd div"), (4, 3))[:, 1:].tolist() == shares
    before, after = (np.mean(np.equal(one.labels, truth)) for one in predictions)
    assert texts(page, ".value")[0] == f"{before:.1%} → {after:.1%}"


def test_its_thumbnails_are_the_images_that_they_name(visit, adaptation, predictions, folder):
    page, (before, after) = visit(adaptation).page, predictions
    old, new = (dict(zip(one.images, one.labels, strict=True)) for one in predictions)
    changed = texts(page, "#changed .file")
    assert len(changed) == min(18, sum(old[name] != new[name] for name in old)) > 0
    assert texts(page, "#changed del") == [old[name] for name in changed]
    assert texts(page, "#changed b") == [new[name] for name in changed]
    assert set(texts(page, "#uncertain .file")) == {after.images[index] for index in after.confidence.argsort()[:18]}
    originals = np.stack([Image.open(folder / "target" / name).convert("L") for name in before.images]).astype(float)
    for name, source in page.eval_on_selector_all(
        ".gallery img:not(.heatmap)", "all => all.map(one => [one.alt, one.src])"
    ):
        shown = np.array(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).convert("L"))
        assert before.images[np.abs(originals - shown).sum((1, 2)).argmin()] == name


def test_no_thumbnails_on_request_and_no_matrix_without_labels(visit, folder):
    report = folder / "bare.html"
    flags = ["--steps", 2, "--no-select", "--report", report, "--no-thumbnails", "--device", "cpu"]
    run(["adapt", folder / "m.dhd", folder / "target" / "0", "--out", folder / "bare.dhd", *flags])
    page = visit(report).page
    assert len(texts(page, "#uncertain .file")) == 18
    assert "confusion" not in sections(page)
    assert texts(page, ".worst h2")[0].startswith("Least certain class")
    assert_plots_alone(page)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_an_evaluation_leads_with_the_worst_class_and_its_mistakes(visit, folder, predictions, width):
    flags = ["--against", folder / "n.dhd", "--report", folder / "scores.html", "--device", "cpu"]
    run(["evaluate", folder / "m.dhd", folder / "target", *flags])
    seen, ours = visit(folder / "scores.html", width), predictions[0]
    assert_sound(seen)
    assert_first_screen(seen.page, "m.dhd", "n.dhd", "target")
    truth = [name[0] for name in ours.images]
    assert matrices(seen.page) == [confusion_matrix(truth, ours.labels).tolist()]
    worst = str(recall_score(truth, ours.labels, average=None).argmin())
    wrong = [ours.images[at] for at in np.argsort(-ours.confidence, kind="stable") if ours.labels[at] != truth[at]]
    assert texts(seen.page, ".worst h2") == [f"Worst class: {worst}"]
    assert texts(seen.page, ".worst .file") == [name for name in wrong if name[0] == worst][:4]
    assert texts(seen.page, "#mistakes .file") == wrong[:24]
    assert texts(seen.page, "#worst .file") == [name for name in wrong if name[0] == worst]
    assert seen.page.locator("#mistakes .heatmap").count() == len(wrong[:24])


def test_a_phone_can_read_the_whole_name_of_every_mistake_of_the_worst_class(visit, model, printed, tmp_path):
    threes = printed[0][printed[1] == 3][:30] ^ 1  # Not the very images that taught it.
    names = [f"0/{'W' * 60}{index}{'x' * 60}.png" for index in range(len(threes))]
    (tmp_path / "data" / "0").mkdir(parents=True)
    for name, image in zip(names, threes, strict=True):
        Image.fromarray(image).save(tmp_path / "data" / name)
    dhd.evaluate(model, tmp_path / "data", report=tmp_path / "r.html", device="cpu")
    seen = visit(tmp_path / "r.html", PHONE)
    seen.page.click("#worst summary")
    assert_sound(seen)
    whole = "one => one.checkVisibility() && one.scrollWidth <= one.clientWidth && one.scrollHeight <= one.clientHeight"
    shown = seen.page.eval_on_selector_all("#worst .file", f"all => all.filter({whole}).map(one => one.innerText)")
    assert sorted(shown) == sorted(names)


def test_a_calibration_has_the_same_first_screen(visit, folder):
    flags = ["--out", folder / "c.dhd", "--error", 0.3, "--report", folder / "rule.html", "--device", "cpu"]
    run(["calibrate", folder / "m.dhd", folder / "target", *flags])
    seen = visit(folder / "rule.html", PHONE)
    assert_sound(seen)
    assert_first_screen(seen.page, "m.dhd", "target")


def test_drift_shows_its_history_and_the_least_familiar_beside_familiar_images(visit, folder, predictions):
    flags = ["--history", folder / "h.csv", "--device", "cpu"]
    run(["drift", folder / "m.dhd", folder / "target" / "0", *flags])
    run(["drift", folder / "m.dhd", folder / "target", *flags, "--report", folder / "drift.html"])
    seen, drift = (
        visit(folder / "drift.html", PHONE),
        dict(zip(predictions[0].images, predictions[0].drift, strict=True)),
    )
    assert_sound(seen)
    assert_first_screen(seen.page, "m.dhd", "target")
    shown, ordered = [drift[name] for name in texts(seen.page, "#familiar .file")], sorted(drift.values())
    assert shown == ordered[::-1][:12] + ordered[:12]
    left, right = (group.bounding_box() for group in seen.page.locator("#familiar .group").all())
    assert left["y"] == right["y"]
    assert texts(seen.page, "#history td:nth-child(6)") == ["target", "0"]
    assert texts(seen.page, "#curves h3") == ["Unfamiliar images", "Mean drift", "Class shares"]


def test_a_stream_shows_nothing_of_any_one_image(visit, folder):
    report = folder / "stream.html"
    flags = ["--method", "tent", "--report", report, "--device", "cpu"]
    run(["stream", folder / "m.dhd", folder / "target", "--out", folder / "s.dhd", *flags])
    seen = visit(report, PHONE)
    assert_sound(seen)
    assert_first_screen(seen.page, "m.dhd", "target")
    assert sections(seen.page) == ["header", "figures", "confusion", "classes", "curves", "shares", "maps", "facts"]
    assert ".png" not in seen.page.content()
    assert_plots_alone(seen.page)
    images = [len(list((folder / "target" / name).iterdir())) for name in "0123"]
    assert np.sum(matrices(seen.page)[0], 1).tolist() == images


def assert_plots_alone(page):
    for source in page.eval_on_selector_all("img", "all => all.map(one => one.src)"):
        kind, _, content = source.partition(",")
        assert kind == "data:image/svg+xml;base64"
        assert b"<image" not in base64.b64decode(content)


def test_names_stay_text(visit, tmp_path):
    name = "".join(NAMES)
    write_page(tmp_path / "r.html", everything(NAMES, name))
    seen = visit(tmp_path / "r.html")
    assert_sound(seen)
    page = seen.page
    assert page.title() == f"Report: {name}"
    assert page.locator("#stray, [onclick]").count() == 0
    for place in (
        "#maps .legend",
        ".shares dt",
        "#sites td:first-child",
        "#changed del",
        "#changed b",
        "#uncertain .file",
        "[scope=row]",
    ):
        assert texts(page, f"{place} bdi") == NAMES
    assert page.eval_on_selector_all("#changed img", "all => all.map(one => one.alt)") == NAMES
    assert texts(page, "h1, .summary, .subject dd, .next span, .remarks li, .facts dt, .facts dd") == [name] * 7
    assert texts(page, "#curves .legend bdi") == NAMES[:5]
    assert sorted(texts(page, "#classes td:first-child")) == sorted(NAMES)


@pytest.mark.parametrize(("classes", "length"), [(2, 300), (12, 16), (31, 16), (1000, 300)])
def test_many_and_long_names_fit_a_phone(visit, tmp_path, classes, length):
    names = [f"{index}".rjust(length, "W") for index in range(classes)]
    content = everything(names, names[0])
    write_page(tmp_path / "r.html", content)
    seen = visit(tmp_path / "r.html", PHONE)
    assert_sound(seen)
    assert (tmp_path / "r.html").stat().st_size < 1_000_000
    assert len(texts(seen.page, ".shares dt")) == min(classes, 20)
    assert np.shape(matrices(seen.page)[0]) == (classes if classes <= 12 else 11,) * 2
