"""Every block of every page runs as written, with few steps, and what the pages name exists."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torchvision
from markdown_it import MarkdownIt
from PIL import Image
from typer.main import get_command

import dhd
from dhd.cli import app
from dhd.methods.registry import METHODS
from dhd.training import loop
from tests.saved_models import save_classifier, save_matcher
from tests.shell import ROOT, run_script
from tests.sittings import attended

PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MOST_WORDS = 24_000
FOLDERS = "studio", "field", "field-labelled", "checked", "new", "today"
DEFECTS = "good", "scratch", "dent"
# What a block of `text` or data must not hold, since nothing would run it.
CODE = r"^\s*(\$ |>>> |(dhd|python3?|make|pip|torchrun|import) [-\w.]|from [\w.]+ import |.*\bdhd\.\w+\()"


def blocks(text):
    """Each block that Markdown shows as code, however it is written, with its language."""
    return [(one.info.strip(), one.content) for one in MarkdownIt().parse(text) if one.type in ("fence", "code_block")]


def not_run(text):
    """The blocks that are neither run nor plainly output or data."""
    plain = "text", "csv", "json"
    others = [(language, code) for language, code in blocks(text) if language not in ("sh", "python")]
    return [code for language, code in others if language not in plain or re.search(CODE, code, re.MULTILINE)]


@pytest.fixture
def workplace(model, printed, save_folders, tmp_path, monkeypatch):
    """A folder with the images and models that the pages name."""
    images, labels = (part[:60] for part in printed)
    for name in FOLDERS:
        # calibrate refuses images that the model was trained on.
        save_folders(tmp_path / "photos" / name, images ^ (name == "checked"), labels)
    for name in "train", "val":
        save_folders(tmp_path / "photos" / name, images[:6], DEFECTS * 2)
    Image.fromarray(images[0]).save(tmp_path / "photo.png")
    rows = [f"{label}/{index}.png,{label}\n" for index, label in enumerate(labels[:20])]
    (tmp_path / "labels.csv").write_text("".join(["image,label\n", *rows]))
    for name in "model", "studio", "field":
        model.save(tmp_path / f"{name}.dhd")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    start = loop._Run.__init__

    def briefly(run, method, *arguments):
        method.schedule = replace(method.schedule, steps=2)
        start(run, method, *arguments)

    monkeypatch.setattr(loop._Run, "__init__", briefly)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.chdir(tmp_path)
    # A page registers a method of its own, and `label` waits for somebody to answer.
    with patch.dict(METHODS), attended():
        yield
    sys.modules.pop("my_methods", None)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*source accuracy is only")
@pytest.mark.filterwarnings("ignore:.*(are left out|images left)")
@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if blocks(text)))
def test_a_page_runs(page, workplace, model):
    names = {"dhd": dhd, "model": model}
    if "dhd attach" in PAGES[page]:
        torch.save(torchvision.models.resnet18(num_classes=len(DEFECTS)).state_dict(), "best.pt")
        save_classifier("vit", "saved-model")
        # A folder of that name takes the place of the download.
        save_matcher("google/siglip-base-patch16-224")
    if page == "docs/tutorial.md":
        save_classifier("vit", "facebook/dinov2-small")
    for language, code in blocks(PAGES[page]):
        if language == "sh":
            # Models that have hardly been trained can promise nothing.
            code = re.sub(r"--error [\d.]+", "--error 0.9", re.sub(r"checked --error [\d.]+", "checked", code))
            run_script(code.replace("tutorial.py prepare", "tutorial.py prepare --steps 1 --every 5"))
        elif named := language == "python" and re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
            assert Path(named[1]).stem in PAGES[page].replace(code, ""), "Nothing on the page uses this file."
        elif language == "python":
            exec(code, names)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_no_block_escapes(page):
    assert not_run(PAGES[page]) == [], "Mark a block as sh or python, or as text, csv or json if it holds no code."


@pytest.mark.parametrize("block", ["```bash\nls\n```", "```\nls\n```", "    ls", "- a\n  ~~~text\n  dhd info\n  ~~~"])
def test_a_block_that_would_escape_is_found(block):
    assert not_run(block)


@pytest.mark.parametrize("line", ["dhd info absent.dhd", "false | cat", "python -m benchmarks.kills DATA --absent"])
def test_a_line_that_fails_is_noticed(line):
    with pytest.raises(Exception, match=r"absent|false"):
        run_script(line)


def test_the_commands_and_flags_in_sentences_exist():
    root = get_command(app)
    commands = [root, *root.commands.values()]
    flags = {flag for command in commands for one in command.params for flag in (*one.opts, *one.secondary_opts)}
    benchmarks = "".join(path.read_text("utf-8") for path in ROOT.glob("benchmarks/**/*.py"))
    flags |= {"--help", *re.findall(r'"(--[a-z-]+)"', benchmarks)}
    flags |= {f"--{name.replace('_', '-')}" for name in re.findall(r"(\w+): Annotated", benchmarks)}
    for page, text in PAGES.items():
        for quoted in re.findall(r"(?<!`)`((?:dhd |--)[^`]*)`", text):
            verb = re.match(r"dhd ([a-z]+)", quoted)
            assert not verb or verb[1] in root.commands, page
            assert set(re.findall(r"--[a-z][a-z0-9-]*", quoted)) <= flags, page


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", PAGES[page]):
        linked = (ROOT / page).parent / (path or Path(page).name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_index_has_every_page():
    listed = re.findall(r"\(([\w-]+\.md)\)", PAGES["docs/README.md"])
    assert {Path(page).name for page in PAGES} - {"README.md"} == set(listed)


def test_the_manual_can_be_read_in_an_evening():
    prose = re.sub(r"(?m)^\|.*", "", "".join(PAGES.values()))
    assert len(prose.split()) < MOST_WORDS
