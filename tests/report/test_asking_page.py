"""The labelling page, as a person uses it in Chromium."""

import pytest
from PIL import Image

import dhd
from dhd.data import open_images
from dhd.labelling.given import open_given
from dhd.report.pages.asking import Questions, write_questions

CLASSES = ["good", "</script><script>document.title='ran'</script>", '=1+1,"猫"']


@pytest.mark.slow
def test_labelling_with_keys_and_clicks_through_a_reload(browser, model, tmp_path):
    (tmp_path / "field").mkdir()
    for index in range(6):
        Image.new("L", (8 + index, 8)).save(tmp_path / "field" / f"={index}, \"<b>'.png")
    target = open_images(tmp_path / "field")
    write_questions(tmp_path / "ask.html", Questions(target, CLASSES, [0] * 6, [1.0] * 6))
    with browser.new_context(offline=True, viewport={"width": 360, "height": 700}) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
        page.goto((tmp_path / "ask.html").as_uri())
        assert page.locator("#classes bdi").all_text_contents() == CLASSES
        page.locator("#classes button").nth(2).click()
        for key in "Space", "1", "Backspace", "Control+1", "9", "2":
            page.keyboard.press(key)
        page.reload()
        assert page.locator("h1").text_content() == "Image 4 of 6"
        assert page.evaluate("picture.decode().then(() => picture.naturalWidth)") == 11
        for key in "-", "1", "1", "2":
            page.keyboard.press(key)
        assert page.locator("#end").is_visible()
        with page.expect_download() as saving:
            page.click("#save")
        saving.value.save_as(tmp_path / "labels.csv")
        assert page.title() == "Label these images"
        assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert set(requests) <= {"file", "data", "blob"}
    given = open_given([tmp_path / "labels.csv"], target, model, new_classes=True)
    read = {given.images.name(at)[1]: given.classes[label] for at, label in enumerate(given.labels.tolist())}
    assert read == {"0": CLASSES[2], "2": CLASSES[1], "4": "good", "5": "good"}
    assert '"","none of these"' in (tmp_path / "labels.csv").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_digit_is_its_own_key(browser, model, handwritten, tmp_path):
    dhd.suggest(model, handwritten[0][:20], 5, out=tmp_path / "ask.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "ask.html").as_uri())
        page.keyboard.press("1")
        assert page.inner_text("#note").startswith("Last answer: 1.")
