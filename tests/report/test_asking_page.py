"""The labelling page, with a server and without, as a person uses it in Chromium."""

import csv
import io
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import dhd
from dhd.data import open_images
from dhd.labelling.given import open_given
from dhd.report.pages.asking import Questions, saved_name, write_questions
from dhd.workflows import label as workflow
from tests.sittings import serving

pytestmark = pytest.mark.slow


CLASSES = ["good", "</script><script>document.title='ran'</script>", '=1+1,"猫"', "<img src=x id=stray>"]
PHONE = {"viewport": {"width": 360, "height": 680}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1200, "height": 660}}
PATIENCE = 60_000


@pytest.fixture
def window(browser):
    """Makes a browser whose `tab` opens a link. No page may fail, or ask anything of another place."""
    faults = []

    def tab(context, link):
        page, allowed = context.new_page(), (link, "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(link)
        return ready(page)

    with ExitStack() as contexts:
        yield lambda device: partial(tab, contexts.enter_context(browser.new_context(bypass_csp=True, **device)))
    assert faults == []


def ready(page):
    page.wait_for_function("document.querySelector('main').ariaBusy === 'false'")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        ready(page)


def tap(page, selector, text=None):
    page.locator(selector, has_text=text).first.tap()
    ready(page)


def assert_fits(page):
    """All that is needed is on the screen, and names stay text."""
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == list(
        page.viewport_size.values()
    )
    assert page.locator("#stage").bounding_box()["height"] > 180
    assert (page.title(), page.locator("#stray").count()) == ("Label these images", 0)


def asking(folder, images, classes):
    images = open_images(images)
    write_questions(folder / "ask.html", Questions(images, classes, [0] * len(images), [1.0] * len(images)))
    return (folder / "ask.html").as_uri()


def saved(page, folder):
    with page.expect_download() as saving:
        page.click("#finish")
    saving.value.save_as(path := folder / saving.value.suggested_filename)
    return path


def column(path, name):
    return [row[name] for row in csv.DictReader(io.StringIO(path.read_text("utf-8")))]


def test_without_a_server_by_keyboard_through_a_reload_and_a_second_tab(window, tmp_path):
    (tmp_path / "field").mkdir()
    for index in range(7):
        Image.new("L", (8 + index, 8)).save(tmp_path / "field" / f"={index}, \"<b>'.png")
    target, tab = open_images(tmp_path / "field"), window(LAPTOP)
    page, second = tab(link := asking(tmp_path, target, CLASSES)), tab(link)
    assert page.locator("#classes bdi").all_text_contents() == CLASSES
    page.locator("#classes button").nth(2).dblclick(delay=60)
    press(ready(page), "Space", "Control+1", "9")
    assert page.inner_text("h1") == "Image 2 of 7"
    page.locator("#classes button").nth(1).focus()
    press(page, "Space", "?")
    for _ in "pressed", "held":
        page.keyboard.down("1")
        ready(page)
    page.keyboard.up("1")
    page.reload()
    assert (ready(page).inner_text("h1"), page.evaluate("picture.naturalWidth")) == ("Image 5 of 7", 12)

    press(second, "1")
    assert second.inner_text("#note").startswith(f"Another tab had answered: {CLASSES[2]}.")
    press(second, "-", "1", "1", "1")
    assert second.locator("#end").is_visible()
    press(second, "ArrowLeft", "Backspace")
    assert second.locator("[aria-pressed=true] bdi").all_text_contents() == ["good"]
    press(second, "4")
    assert_fits(second)
    path = saved(page, tmp_path)
    given = open_given([path], target, CLASSES, False)
    assert {given.images.name(at)[1]: int(one) for at, one in enumerate(given.labels)} == dict(
        zip("01356", [2, 1, 0, 3, 0], strict=True)
    )
    assert column(path, "note") == ["", "", "skipped", "", "none of these", "", ""]
    assert path.name == saved_name([target.name(at) for at in range(7)]) != saved_name([target.name(0)])


@pytest.mark.parametrize("device", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_one_of_300_classes_is_found_by_typing(device, window, tmp_path):
    classes = [f"part_{index} {'W' * (index % 50)}".strip() for index in range(295)]
    classes += ["Rotor blade", "café crème", "Blade", "blade", "-1"]
    page = window(device)(asking(tmp_path, np.arange(6, dtype=np.uint8).repeat(64).reshape(6, 8, 8), classes))
    assert_fits(page)
    for typed, keys in (
        ("blade", []),
        ("CREME ca", []),
        ("lade", ["ArrowDown"]),
        ("-1", []),
        ("nothing", ["Enter", "Escape"]),
    ):
        page.keyboard.type(typed)
        press(page, *keys, "Enter")
    page.fill("#search", "t 250")
    assert page.locator("#classes bdi").all_text_contents() == ["part_250"]
    page.click("#classes button")
    assert column(saved(ready(page), tmp_path), "label") == ["blade", "café crème", "Blade", "-1", "part_250", ""]


@pytest.mark.parametrize("device", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_zoom_shows_a_scratch_that_is_two_pixels_wide(device, window, tmp_path):
    pixels = np.full((1, 2000, 3000), 90, np.uint8)
    pixels[:, :, 2400:2402] = 130
    page = window(device)(asking(tmp_path, pixels, ["good", "scratch"]))
    box = page.locator("#stage").bounding_box()
    x, y = (
        box["x"] + box["width"] / 2 + 901 * min(box["width"] / 3000, box["height"] / 2000),
        box["y"] + box["height"] / 2,
    )
    for _ in range(3):
        if page.inner_text("#zoom span") != "100%":
            (page.touchscreen.tap if "has_touch" in device else page.mouse.click)(x, y)
    row = np.array(Image.open(io.BytesIO(page.screenshot(clip={"x": x - 25, "y": y, "width": 50, "height": 1}))))[
        0, :, 0
    ]
    assert (row.max() > 120, (row > 100).sum() <= 3, np.median(row)) == (True, True, 90)
    press(page, "+", "+")
    assert page.inner_text("#zoom span") == "Zoom"


def test_a_digit_is_its_own_key(window, tmp_path):
    page = window(LAPTOP)(asking(tmp_path, np.zeros((2, 8, 8), np.uint8), list("0123")))
    press(page, "1")
    assert page.inner_text("#note") == "Last answer: 1."


@pytest.fixture
def sitting(model, handwritten, tmp_path, monkeypatch):
    """The arguments of `label`, with awkward names for classes and files."""
    (tmp_path / "field").mkdir()
    for index, image in enumerate(handwritten[0][:60]):
        Image.fromarray(image).save(tmp_path / "field" / f"={index}<b>.png")
    renamed = model.copy_to("cpu")
    renamed.classes[:] = CLASSES
    renamed.save(tmp_path / "m.dhd")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workflow, "adapt", partial(dhd.adapt, steps=10))
    return partial(
        dhd.label, dhd.load("m.dhd"), "field", "l.csv", out="<img id=stray>.dhd", witness="none", device="cpu"
    )


def shown(page):
    return page.get_attribute("#picture", "src")


def test_a_sitting_by_keyboard_through_a_second_tab_a_reload_and_a_killed_server(sitting, window, tmp_path):
    line = "label m.dhd field --labels l.csv --out n.dhd --witness none --device cpu"
    tab, table = window(LAPTOP), tmp_path / "l.csv"
    with subprocess.Popen([sys.executable, "-m", "dhd", *line.split()], stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(found[0] for said in server.stderr if (found := re.search(r"http://\S+", said)))
            page, second = tab(link), tab(link)
            assert shown(page) == shown(second)
            press(page, "2", "3", "-")
            press(second, "1")
            assert second.inner_text("#note").startswith(f"Another tab had answered: {CLASSES[1]}.")
            press(second, "4")
            page.reload()
            waiting = shown(ready(page))
            assert waiting == shown(second)
        finally:
            server.kill()
    press(page, "1")
    assert "does not answer" in page.inner_text("#note")
    assert column(table, "label") == [CLASSES[1], f"'{CLASSES[2]}", "", CLASSES[3]]

    link, result = serving(sitting)
    page = tab(link)
    assert (page.inner_text("h1"), shown(page)) == ("Image 5", waiting)
    press(page, *"123412")
    expect(page.locator("#standing h2")).to_have_text("Label at least 1 more", timeout=PATIENCE)
    assert "%" not in page.inner_text("#standing")
    press(page, "1", "Tab", "Enter", "Tab", "Enter", "3")
    expect(page.locator("#standing")).to_contain_text("By 10 labels", timeout=PATIENCE)
    assert_fits(page)
    page.on("dialog", lambda question: question.accept())
    page.focus("#finish")
    press(page, "Enter")
    expect(page.locator("#standing")).to_contain_text("Saved <img id=stray>.dhd.", timeout=PATIENCE)
    assert result.result().verdict.measured.labels == 10
    assert column(table, "label")[-1] == f"'{CLASSES[2]}"
    assert len({name for name in column(table, "image") if name.startswith("'=")}) == len(column(table, "image")) == 11


def test_a_sitting_by_touch(sitting, window, tmp_path):
    link, result = serving(partial(sitting, goal=0.99))
    page, table = window(PHONE)(link), tmp_path / "l.csv"
    assert page.locator("#classes bdi").all_text_contents() == CLASSES
    # A browser need not count the taps of a double tap.
    page.evaluate("""async () => {
        for (const _ of [1, 2]) {
            document.querySelector("#classes button").dispatchEvent(new MouseEvent("click", {detail: 1}));
            await new Promise(go => setTimeout(go, 150));
        }
    }""")
    first = shown(ready(page))
    tap(page, "#none")
    for index in range(9):
        tap(page, f"#classes button:nth-child({1 + index % 2})")
    assert column(table, "label")[:4] == ["good", "", "good", CLASSES[1]]
    tap(page, "#list")
    tap(page, "#answers button", "none of these")
    assert (shown(page), page.inner_text("h1")) == (first, "Image 2")
    tap(page, "#classes button", "img src")
    assert (page.inner_text("h1"), column(table, "label")[1]) == ("Image 12", CLASSES[3])
    expect(page.locator("#standing")).to_contain_text("By 11 labels", timeout=PATIENCE)
    assert (page.inner_text("#standing h2"), result.done()) == ("Do not ship", False)
    assert_fits(page)
    tap(page, "#finish")
    expect(page.locator("#standing")).to_contain_text("Saved", timeout=PATIENCE)
    assert result.result().verdict.decision == "do not ship"
