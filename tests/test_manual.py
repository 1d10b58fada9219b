"""The manual's examples run as written, with few steps. The serving example and the new method have their own tests."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torchvision

import dhd
from dhd.cli import main
from dhd.training import loop

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = "guide", "existing-model", "long-runs", "compare", "report", "streams", "drift", "labels"
FOLDERS = "studio", "field", "field-labelled", "checked", "new", "today"
DEFECTS = "good", "scratch", "dent"


@pytest.fixture
def workplace(model, printed, save_folders, tmp_path, monkeypatch):
    """A folder with the images and models that the pages name."""
    images, labels = (part[:60] for part in printed)
    for name in FOLDERS:
        # calibrate refuses images that the model was trained on.
        save_folders(tmp_path / "photos" / name, images ^ (name == "checked"), labels)
    for name in "train", "val":
        save_folders(tmp_path / "photos" / name, images[:6], DEFECTS * 2)
    rows = [f"{label}/{index}.png,{label}\n" for index, label in enumerate(labels[:20])]
    (tmp_path / "labels.csv").write_text("".join(["image,label\n", *rows]))
    for name in "model", "studio", "field":
        model.save(tmp_path / f"{name}.dhd")
    start = loop._Run.__init__

    def briefly(run, method, *arguments):
        method.schedule = replace(method.schedule, steps=2)
        start(run, method, *arguments)

    monkeypatch.setattr(loop._Run, "__init__", briefly)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)


def run_command(line, monkeypatch):
    monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0, line


@pytest.mark.filterwarnings("ignore:.*source accuracy is only")
@pytest.mark.filterwarnings("ignore:.*(are left out|images left|goes to review)")
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_a_page(page, workplace, model, monkeypatch):
    names, ran = {"dhd": dhd, "model": model}, 0
    if "existing" in page:
        names["resnet"] = torchvision.models.resnet18(num_classes=len(DEFECTS))
    text = (ROOT / page).read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, names)
            ran += 1
        else:
            for line in re.findall(r"^dhd .*", code, re.MULTILINE):
                run_command(line, monkeypatch)
                ran += 1
    assert ran
