"""No output destroys an input, or meets another run's."""

import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from dhd.data import Files
from dhd.data.sets.claims import claimed
from dhd.errors import DhdError
from dhd.files import replacing

WRITER = """
from pathlib import Path
from dhd.data.sets.claims import claimed
from dhd.files import replacing
with claimed(files=[Path("out/p.csv")]), replacing("out/p.csv") as draft:
    draft.write_text("half")
    print(flush=True), input()
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set/cat").mkdir(parents=True)
    for name in "set/cat/a.png", "set/cat/odd.dat", "other.png":
        Image.new("L", (2, 2)).save(name, format="PNG")
    Path("set/metadata.csv").write_text("file_name,label\ncat/a.png,cat")
    Path("list.txt").write_text("/there/cat/odd.dat\n/there/cat/gone.png\n/there/dog/gone.png")
    Path("m.dhd").touch()
    Path("link").symlink_to("set/cat/a.png")
    Path("loop").symlink_to("loop")


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"files": ["set/cat/../cat/a.png"]}, "is an input too"),
        ({"new_model": "link"}, "is an input too"),
        ({"files": ["set/cat/odd.dat"]}, "is an input too"),
        ({"files": ["set/metadata.csv"]}, "is an input too"),
        ({"files": ["list.txt"]}, "is an input too"),
        ({"new_model": "n.dhd", "files": ["m.dhd"]}, "is an input too"),
        ({"files": ["other.png"]}, "is an image"),
        ({"files": ["set/labels.csv"]}, "would be read as the labels"),
        ({"files": ["n.checkpoint", "set/../n.checkpoint"]}, "named for two outputs"),
        ({"new_model": "n", "files": ["n/r.html"]}, "named for two outputs"),
        ({"files": ["n"], "folders": ["n"]}, "named for two outputs"),
        ({"files": ["loop"]}, "symbolic links"),
        ({"folders": ["loop"]}, "symbolic links"),
        ({"folders": ["loop/inner"]}, "symbolic links"),
    ],
)
def test_what_is_refused(outputs, message):
    paths = {key: Path(names) if key == "new_model" else [*map(Path, names)] for key, names in outputs.items()}
    data = [Files("set"), Files("list.txt", "set"), None]
    with pytest.raises(DhdError, match=message), claimed(model=Path("m.dhd"), data=data, **paths):
        pass


def test_a_model_may_replace_the_one_it_came_from_and_nothing_is_left():
    before = sorted(Path().rglob("*"))
    with claimed(model=Path("m.dhd"), data=[Files("set")], new_model=Path("m.dhd"), files=[Path("new/deep/p.csv")]):
        pass
    assert sorted(Path().rglob("*")) == before


def test_a_live_run_keeps_its_output_and_a_killed_one_is_cleared_up():
    def write(name):
        with claimed(files=[Path(name)]), replacing(name) as draft:
            draft.write_text("whole")

    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        with pytest.raises(DhdError, match="another run is writing it"):
            write("set/../out/p.csv")
        write("out/q.csv")
        assert [path.read_text() for path in Path("out").glob(".dhd-*/p.csv")] == ["half"]
        run.kill()
    Path("out/.dhd-settings").touch()
    write("out/p.csv")
    assert sorted(path.name for path in Path("out").iterdir()) == [".dhd-settings", "p.csv", "q.csv"]
