import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest

from dhd.data import Files, open_column, open_images, open_labelled
from dhd.data.images.labels import NoLabelsError
from dhd.data.shards.parquet import ParquetShard
from dhd.errors import DhdError
from tests.sources import names_of, pictures, png, same, write_parquet, write_tar, write_video

IMAGES, CLASSES = pictures(20), ["zebra", "ant", "bee"]
CONTENTS, INDICES = list(map(png, IMAGES)), [number % 3 for number in range(20)]
LABELS, SITES = [CLASSES[index] for index in INDICES], ["north", "south"] * 10


def parquet(path, part=slice(None)):
    names = [f"{number % 2}.png" for number in range(20)]
    return write_parquet(
        path.with_suffix(".parquet"), CONTENTS[part], INDICES[part], CLASSES, names[part], site=SITES[part]
    )


def tar(path, part=slice(None)):
    members = {}
    for number in range(20)[part]:
        about = json.dumps({"site": SITES[number]}).encode()
        members |= {
            f"./v1.0/{number}.{kind}": content
            for kind, content in (("cls", f"{LABELS[number]}\n".encode()), ("png", CONTENTS[number]), ("json", about))
        }
    return write_tar(path.with_suffix(".tar"), members)


def both(folder, write):
    return write(folder / "train-0", slice(13)), write(folder / "train-1", slice(13, 20))


@pytest.mark.parametrize("write", [parquet, tar])
def test_shards_give_their_images_labels_and_columns_in_any_order(tmp_path, monkeypatch, write):
    both(tmp_path / "set", write)
    monkeypatch.chdir(tmp_path)
    labelled = open_labelled("set")
    assert same(labelled.images, IMAGES)
    assert labelled.labels == LABELS
    names = names_of(labelled.images)
    assert open_column("set", "site") == dict(zip(names, SITES, strict=True))
    assert names[14] == {parquet: "train-1.parquet#1:0.png", tar: "train-1.tar#v1.0/14.png"}[write]
    (tmp_path / "a.png").write_bytes(CONTENTS[14])
    assert labelled.images.digest(14) == open_images("a.png").digest(0)

    (tmp_path / "t.csv").write_text(f"image,label\n{names[14]},x\n{names[2]},y\n")
    assert same(open_images(Files("t.csv", "set")), IMAGES[[14, 2]])

    monkeypatch.chdir("set")
    monkeypatch.setattr("dhd.data.images.spool.Spool.put", lambda *_: None)
    order = np.random.default_rng(0).integers(20, size=60)
    assert same(pickle.loads(pickle.dumps(labelled.images.subset(order))), IMAGES[order])


def test_a_row_group_is_read_once_and_only_when_it_is_needed(tmp_path, monkeypatch):
    starts, contents = [], ParquetShard.contents

    def watched(shard, start):
        starts.append(start)
        yield from contents(shard, start)

    monkeypatch.setattr(ParquetShard, "contents", watched)
    images = open_images(parquet(tmp_path / "a"))
    assert same(images.subset(order := [9, 8, 11, 10, 9, 17]), IMAGES[order])
    assert starts == [8, 16]


@pytest.mark.parametrize("write", [parquet, tar])
@pytest.mark.parametrize("kept", [0, 1024, 2000])
def test_a_cut_off_shard_is_named_or_skipped(tmp_path, write, kept):
    first, _ = both(tmp_path, write)
    first.write_bytes(first.read_bytes()[:kept])
    with pytest.raises(DhdError, match=r"train-0\.\w+ is cut off.*--skip-bad"):
        open_images(tmp_path)
    with pytest.warns(UserWarning, match="train-0"):
        assert open_labelled(Files(tmp_path, skip_bad=True)).labels == LABELS[13:]


def test_a_broken_or_absent_image_is_named_or_skipped(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", [b"junk", None, CONTENTS[0]], [0, 1, 2], CLASSES)
    for index, message in enumerate([r"a\.parquet#0 is damaged", r"a\.parquet#1 holds no image"]):
        with pytest.raises(DhdError, match=message):
            open_images(path).read(index)
    with pytest.warns(UserWarning, match="kipped"):
        assert open_labelled(Files(path, skip_bad=True)).labels == ["bee"]


def test_a_test_sets_hidden_labels_are_none(tmp_path):
    with pytest.raises(NoLabelsError):
        open_labelled(write_parquet(tmp_path / "a.parquet", CONTENTS[:2], [-1, -1], CLASSES))


def test_a_signed_link_in_a_shard_gives_a_name_without_its_secret(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", CONTENTS[:1], [0], CLASSES, ["https://example.org/a.png?token=x"])
    assert names_of(open_images(path)) == ["a.parquet#0:https://example.org/a.png"]


def test_a_samples_box_is_read_on_request(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"0.png": CONTENTS[0], "0.json": b'{"bbox": [2, 4, 8, 6]}'})
    assert same(open_images(Files(path, boxes="xywh")), [IMAGES[0, 4:10, 2:10]])


def test_a_pattern_picks_one_part_of_a_data_set(tmp_path):
    both(tmp_path / "data", parquet)
    parquet(tmp_path / "data/test-0", slice(3))
    with pytest.raises(DhdError, match="test, train"):
        open_labelled(tmp_path)
    assert open_labelled(tmp_path / "data/train-*.parquet").labels == LABELS
    with pytest.raises(DhdError, match="matches no file"):
        open_images(tmp_path / "data/val-*")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.png", ["a.png"]),
        ("n*", ["north/b.png", "north/old/c.png"]),
        ("*/*.png", ["north/b.png"]),
        ("**/*.png", ["a.png", "north/b.png", "north/old/c.png"]),
    ],
)
def test_a_pattern_matches_as_in_a_shell(tmp_path, pattern, names):
    (tmp_path / "north/old").mkdir(parents=True)
    for name in "a.png", "north/b.png", "north/old/c.png":
        (tmp_path / name).write_bytes(CONTENTS[0])
    assert names_of(open_images(tmp_path / pattern)) == names


def test_any_time_in_a_column_is_text(tmp_path):
    times = {"taken": pyarrow.array([1], pyarrow.timestamp("ns")), "far": pyarrow.array([2**30], pyarrow.date32())}
    path = write_parquet(tmp_path / "a.parquet", CONTENTS[:1], [1], CLASSES, **times)
    assert open_labelled(path).labels == ["ant"]
    assert open_column(path, "taken") == {"a.parquet#0": "1970-01-01 00:00:00.000000001"}


def test_plain_bytes_are_images_and_paths_are_a_table(tmp_path):
    (tmp_path / "b.png").write_bytes(CONTENTS[5])
    columns = {"path": ["b.png"], "front": CONTENTS[:1], "back": CONTENTS[1:2], "class": [7], "vector": [[0.5, 1]]}
    pyarrow.parquet.write_table(pyarrow.table(columns), path := tmp_path / "a.parquet")
    with pytest.raises(DhdError, match="front or back"):
        open_images(path)
    for column, index, name in ("back", 1, "a.parquet#0:b.png"), ("path", 5, "b.png"):
        labelled = open_labelled(Files(path, image_column=column))
        assert same(labelled.images, IMAGES[[index]])
        assert (labelled.labels, names_of(labelled.images)) == (["7"], [name])


def test_a_folders_labels_may_be_in_parquet(tmp_path):
    (tmp_path / "b.png").write_bytes(CONTENTS[0])
    pyarrow.parquet.write_table(
        pyarrow.table({"file_name": ["b.png"], "label": ["ant"]}), tmp_path / "metadata.parquet"
    )
    assert open_labelled(tmp_path).labels == ["ant"]


def test_one_of_a_samples_images_is_chosen(tmp_path):
    path = write_tar(tmp_path / "a.tar", {"0.png": CONTENTS[0], "._0.png": b"", "0.mask.png": CONTENTS[1]})
    with pytest.raises(DhdError, match="--image-column png"):
        open_images(path)
    assert same(open_images(Files(path, image_column="mask.png")), IMAGES[1:2])
    with pytest.raises(NoLabelsError):
        open_labelled(Files(path, image_column="png"))


@pytest.mark.slow
def test_no_kind_of_data_needs_torch(tmp_path):
    write_video(tmp_path / "a.mp4", IMAGES[:2])
    (tmp_path / "t.csv").write_text("image,x1,y1,x2,y2\na.mp4#t=0.000,0,0,4,4\n")
    paths = [str(one) for one in (parquet(tmp_path / "a"), tar(tmp_path / "a"), tmp_path / "a.mp4", tmp_path / "t.csv")]
    code = f"""
import sys
sys.modules.update(torch=None, scipy=None)
from dhd.data import open_images
print([open_images(path).read(0).shape[0] for path in {paths}])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[32, 32, 32, 4]\n"
