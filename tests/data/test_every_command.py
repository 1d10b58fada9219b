"""Every command reads a table from another machine, with broken images in it, as it reads clean class folders."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dhd
from dhd.cli import app

pytestmark = pytest.mark.slow

# `data` stands wherever a command takes images.
COMMANDS = [
    "train data --out n.dhd --size 8 --augment none --set steps=2 --set head_epochs=1",
    "adapt m.dhd data --source data --labelled data --out n.dhd --steps 2 --no-select",
    "stream m.dhd data --source data --out n.dhd",
    "compare m.dhd data --labelled data --source data --methods double-head --steps 2 --seeds 1 --no-resume",
    "evaluate m.dhd data",
    "predict m.dhd data --out p.csv",
    "drift m.dhd data --top 0",
]


@pytest.fixture(scope="module")
def folder(model, handwritten, save_folders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    model.save(folder / "m.dhd")
    clean = save_folders(folder / "clean", *(part[:24] for part in handwritten))
    shutil.copytree(clean, folder / "my copy")
    (folder / "my copy/0/cut.png").write_bytes(b"\x89PNG")
    names = [("0", "cut.png"), ("1", "gone.png"), *(path.parts[-2:] for path in sorted(clean.glob("*/*")))]
    rows = (f'{label}\t\t"D:\\Zoë\\{label}\\{name}"' for label, name in names)
    (folder / "table.txt").write_text("\r\n".join(["Site B\t\t", "", "CLASS\tNote\tFile Name", *rows]), "utf-16")
    return folder


def outcome(command, data, *flags):
    """What the command prints and writes, less its timings and the images' names."""
    words = [data if word == "data" else word for word in command.split()]
    printed = CliRunner().invoke(app, [*words, *flags, "--json"], catch_exceptions=False).stdout
    result = json.loads(
        printed, object_hook=lambda value: {key: value[key] for key in value if "second" not in key and key != "image"}
    )
    if "p.csv" in words:
        return result, [line.partition(",")[2] for line in Path("p.csv").read_text("utf-8").splitlines()]
    return result, "n.dhd" in words and Path("n.dhd").read_bytes()


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_an_untidy_table_gives_the_clean_result(folder, monkeypatch, command):
    monkeypatch.chdir(folder)
    with pytest.raises(dhd.DhdError, match=r"table\.txt, line 4: .*--root DIR"):
        outcome(command, "table.txt")
    with pytest.raises(dhd.DhdError, match=r"gone\.png.*--skip-bad"):
        outcome(command, "table.txt", "--root", "my copy")
    with pytest.warns(UserWarning, match=r"(?i)skipped") as caught:
        untidy = outcome(command, "table.txt", "--root", "my copy", "--skip-bad")
    assert any("cut.png" in str(warning.message) for warning in caught)
    assert untidy == outcome(command, "clean")
