import numpy as np
import pytest

from dhd.data import Files, open_images
from dhd.errors import DhdError
from dhd.labelling.given import open_given

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)


def read(path, target):
    given = open_given([path], target, ["a", "b"], False)
    rows = zip(given.labels.tolist(), given.weights.nan_to_num().tolist(), strict=True)
    aside = [at for at in range(len(target)) if target.digest(at) in given.aside]
    return {given.images.name(at): row for at, row in enumerate(rows)}, aside


def test_weights_are_read_and_check_images_and_notes_are_set_aside(tmp_path):
    rows = ["0;a;7;;;", "1;b;7;0,5;;", "2;;7;1;none of these;", "3;a;7;1;;check", "4;;7;;;", "5;a;7;2;skipped;"]
    (tmp_path / "l.csv").write_text("\n".join(["image;label;weight;dhd_weight;dhd_note;dhd_check", *rows]))
    assert read(tmp_path / "l.csv", open_images(IMAGES)) == ({"0": (0, 0), "1": (1, 0.5), "5": (0, 2)}, [2, 3])


def test_a_round_may_have_nothing_but_none_of_these(tmp_path):
    (tmp_path / "l.csv").write_text("image,label,note\n1,,none of these\n2,,\n")
    assert read(tmp_path / "l.csv", open_images(IMAGES)) == ({}, [1])


@pytest.mark.parametrize("weight", ["0", "-1", "inf", "nan", "heavy"])
def test_a_weight_that_is_none_is_refused(weight, tmp_path):
    (tmp_path / "l.csv").write_text(f"image,label,dhd_weight\n1,a,{weight}\n")
    with pytest.raises(DhdError, match="line 2: dhd_weight is a number above 0"):
        read(tmp_path / "l.csv", open_images(IMAGES))


@pytest.mark.parametrize("rooted", [False, True])
def test_drawn_images_are_the_targets_wherever_the_others_are(rooted, save_folders, tmp_path):
    target = open_images(save_folders(tmp_path / "field", IMAGES[:2], "xx"))
    other = save_folders(tmp_path / "other", IMAGES[2:4], "xx")
    first = "/gone/other/x/0.png" if rooted else f"{other}/x/0.png"
    (tmp_path / "l.csv").write_text(f"image,label,dhd_weight\n{first},a\nx/1.png,b,2\n")
    given = open_given([Files(tmp_path / "l.csv", other if rooted else None)], target, ["a", "b"], False)
    found = {int(label): given.images.read(at)[..., 0] for at, label in enumerate(given.labels)}
    np.testing.assert_array_equal([found[0], found[1]], IMAGES[[2, 1]])
