import subprocess
import sys
import warnings

import pytest
from PIL import Image

from dhd.data import open_images, open_labelled
from dhd.errors import DhdError


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2)).save(folder / name, format="PNG")


def names(images):
    return [images.name(index) for index in range(len(images))]


def test_the_class_is_the_first_level_folder(tmp_path):
    fill(tmp_path, "dog/b.png", "cat/day 1/a.JPG", "cafe\u0301/c.png")
    data = open_labelled(str(tmp_path))
    assert names(data.images)[1:] == ["cat/day 1/a.JPG", "dog/b.png"]
    assert data.labels == ["caf\u00e9", "cat", "dog"]
    assert open_images(data) is data.images
    assert open_labelled(data) is data


def test_a_folder_named_in_an_old_encoding_is_a_class_that_can_be_printed(tmp_path):
    fill(tmp_path, "caf\udce9/a.png")
    data = open_labelled(tmp_path)
    assert (data.labels[0].encode(), data.images.read(0).shape) == (rb"caf\udce9", (2, 2, 3))


def test_junk_is_ignored_in_silence(tmp_path):
    fill(tmp_path, "a.png", "._a.png", ".DS_Store", "Thumbs.db", "__MACOSX/b.png", ".cache/c.png")
    with warnings.catch_warnings(action="error"):
        assert names(open_images(tmp_path)) == ["a.png"]


def test_other_formats_are_counted(tmp_path):
    fill(tmp_path, "a.png", "b.dng", "deep/c.DNG", "d.pdf")
    with pytest.warns(UserWarning, match=r"Skipped 3 file.*2 \.dng, 1 \.pdf"):
        assert len(open_images(tmp_path)) == 1


def test_links_are_followed_but_not_in_circles(tmp_path):
    fill(tmp_path, "set/cat/a.png", "elsewhere/b.png", "outside.png")
    (tmp_path / "set/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/cat/link.png").symlink_to(tmp_path / "outside.png")
    (tmp_path / "set/cat/up").symlink_to(tmp_path)
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "set")
    assert names(open_images(tmp_path / "set")) == ["cat/a.png", "cat/link.png", "dog/b.png"]


def test_a_dangling_link_is_named(tmp_path):
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    (tmp_path / "loop.png").symlink_to("loop.png")
    (tmp_path / "dog").symlink_to(tmp_path / "unmounted")
    with pytest.warns(UserWarning, match="dog is a link that leads nowhere"):
        images = open_images(tmp_path)
    for use in (images.read, images.digest):
        for index, cause in enumerate([r"gone\.png cannot be read: No such file", r"loop\.png cannot be read"]):
            with pytest.raises(DhdError, match=f"{cause}.*--skip-bad"):
                use(index)


@pytest.mark.parametrize(
    "folders",
    [
        "train/cat dev/cat test/cat",
        "Training/cat",
        "train val",
        "seg_train/cat seg_test/cat seg_pred",
        "train2017 val2017",
        "trainset/cat valid/dog extra/cat",
    ],
)
def test_a_data_sets_parts_are_not_classes(tmp_path, folders):
    fill(tmp_path, *(f"{folder}/a.png" for folder in folders.split()))
    assert len(open_images(tmp_path)) == len(folders.split())
    with pytest.raises(DhdError, match=r"(?i)are a data set's parts.*such as .*train"):
        open_labelled(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", ["bus train", "invalid valid", "bullet_train cat test_tube", "old_train red_train"])
def test_a_class_may_be_named_like_a_part(tmp_path, classes):
    fill(tmp_path, *(f"{name}/a.png" for name in classes.split()))
    assert open_labelled(tmp_path).classes == classes.split()


@pytest.mark.parametrize("name", ["no_label", "_unlabeled", "Unlabelled"])
def test_a_folder_of_images_without_a_class_is_no_class(tmp_path, name):
    fill(tmp_path, "cat/a.png", "dog/a.png", f"{name}/a.png")
    assert len(open_images(tmp_path)) == 3
    with pytest.raises(DhdError, match=f"the images in {name} seem to have no class"):
        open_labelled(tmp_path)


def test_domains_above_the_classes_are_warned_about(tmp_path):
    fill(tmp_path, *(f"{site}/{name}/a.png" for site in ("north", "south") for name in ("cat", "dog")))
    with pytest.warns(UserWarning, match="such as north, though each of them holds cat and dog"):
        open_labelled(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"), [(["a.png"], "has no labels"), (["cat/a.png", "stray.png"], r"such as stray\.png")]
)
def test_loose_images_matter_only_when_labels_are_needed(tmp_path, files, message):
    fill(tmp_path, *files)
    assert names(open_images(tmp_path)) == files
    with pytest.raises(DhdError, match=message):
        open_labelled(tmp_path)


def test_paths_that_are_not_data(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.zip").touch()
    for name, cause in [
        ("nope", "does not exist"),
        ("empty", "holds no images"),
        ("a.zip", "is not a folder.*Unpack it"),
    ]:
        with pytest.raises(DhdError, match=f"{name} {cause}"):
            open_images(tmp_path / name)
    with pytest.raises(DhdError, match="path is empty"):
        open_images("")


def test_a_digest_follows_the_content_and_is_remembered(tmp_path):
    fill(tmp_path, "cat/a.png", "dog/b.png")
    Image.new("L", (2, 2), 1).save(tmp_path / "other.png")
    images = open_images(tmp_path)
    first, twin, other = map(images.digest, range(3))
    assert len(first) == 16
    assert first == twin == open_images([tmp_path / "cat/a.png"]).digest(0) != other
    (tmp_path / "other.png").unlink()
    assert images.subset([2]).digest(0) == other


def test_reading_imports_no_torch(tmp_path):
    fill(tmp_path, "cat/a.png")
    code = "import sys, dhd.data as d; d.open_images([d.open_images(sys.argv[1]).read(0)]).read(0)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules", tmp_path], check=True)
