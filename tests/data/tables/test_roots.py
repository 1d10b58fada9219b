"""Published lists on copies of the data that are laid out in another way."""

import shutil

import pytest
from PIL import Image

from dhd.data import Files, open_labelled
from dhd.errors import DhdError

SHADES = {"studio": 10, "field": 20}


def lay_out(folder, level=""):
    for domain, shade in SHADES.items():
        for name in "cat", "dog":
            (folder / domain / level / name).mkdir(parents=True)
            Image.new("L", (2, 2), shade).save(folder / domain / level / name / "1.png")


def shades(folder, prefix, root):
    (folder / "list.txt").write_text(f"{prefix}cat/1.png 0\n{prefix}dog/1.png 1\n")
    data = open_labelled(Files(folder / "list.txt", root and folder / root))
    assert data.labels == ["cat", "dog"]
    return {data.images.read(index).max() for index in range(2)}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", ["", "images"])
@pytest.mark.parametrize("root", ["pets", "pets/field"])
@pytest.mark.parametrize("prefix", ["/data/pets/field/images/", "field/images/", "field/", "D:\\field\\Images\\"])
def test_a_level_named_images_may_be_on_either_side(tmp_path, prefix, root, level):
    lay_out(tmp_path / "pets", "Images" if level and "Images" in prefix else level)
    assert shades(tmp_path, prefix, root) == {20}


def test_so_it_may_without_a_root(tmp_path):
    lay_out(tmp_path)
    assert shades(tmp_path, "field/images/", None) == {20}


@pytest.mark.parametrize(("level", "root"), [("", "pets/studio"), ("images", "pets/studio/images")])
@pytest.mark.parametrize("prefix", ["/data/pets/field/images/", "field/", "{}/pets/field/", "C:\\x\\field\\"])
def test_another_domains_files_are_not_read_for_the_listed_ones(tmp_path, prefix, level, root):
    lay_out(tmp_path / "pets", level)
    with pytest.raises(DhdError, match=r"lists the images of field.*--root leads to .*studio"):
        shades(tmp_path, prefix.format(tmp_path), root)


def test_nor_are_they_when_the_listed_domain_is_absent(tmp_path):
    lay_out(tmp_path / "pets")
    with pytest.raises(DhdError, match="lists the images of street, but --root leads to those of studio"):
        shades(tmp_path, "/data/pets/street/images/", "pets/studio")


@pytest.mark.parametrize("change", [shutil.copytree, shutil.move])
def test_a_copy_under_another_name_is_read_with_a_warning(tmp_path, change):
    lay_out(tmp_path / "pets")
    change(tmp_path / "pets/field", tmp_path / "pets/copy")
    with pytest.warns(UserWarning, match="copy is read in place of .*field"):
        assert shades(tmp_path, f"{tmp_path}/pets/field/", "pets/copy") == {20}
