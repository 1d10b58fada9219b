import json

import numpy as np
import pytest
from PIL import Image

import dhd
from dhd.data import open_images
from dhd.source.distilling.lesson import ask_table

NAMES = "a/one.png", "a/two.png", "b/three.png"
HARD = [[1, 0], [0, 1], [1, 0]]
SOFT = [[0.75, 0.25], [0.1, 0.9], [0.6, 0.4]]


@pytest.fixture
def ask(tmp_path):
    """What a table with that text says of the three images, whose folders name neither class."""
    for shade, name in enumerate(NAMES):
        (tmp_path / "field" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), shade).save(tmp_path / "field" / name)

    def ask(text, name="teacher.csv", **how):
        (tmp_path / name).write_text(text.replace("ROOT", str(tmp_path)), encoding="utf-8")
        return ask_table(dhd.Files(tmp_path / name, **how), open_images(tmp_path / "field"))

    return ask


def table(header, *cells, names=NAMES):
    separator = ";" if ";" in header else ","
    return "\n".join([header, *reversed([f"{name}{separator}{rest}" for name, rest in zip(names, cells, strict=True)])])


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("image,label", ["cat", "dog", "cat"], HARD),
        ("file,label,prediction", ["dog,cat", "dog,dog", "dog,cat"], HARD),
        ("image,label,y_pred", ["dog,cat", "dog,dog", "dog,cat"], HARD),
        ("image,cat,dog,prediction", ["0,1,cat", "1,0,dog", "0,1,cat"], HARD),
        ("image,label,width,height", ["cat,50,50", "dog,50,50", "cat,50,50"], HARD),
        ("image,label,confidence,drift", ["cat,0.75,0.2", "dog,0.9,0.1", "cat,0.6,0.4"], SOFT),
        ("image,class,score", ["cat,75%", "dog,90%", "cat,60%"], SOFT),
        ("image,class,score", ["cat,75", "dog,90", "cat,60"], SOFT),
        ("image,label,probability", ["cat,0.25", "dog,0.9", "cat,0.4"], SOFT),
        ("image,cat,dog", ["0.75,0.25", "1e-1,0.9", "0.6,0.4"], SOFT),
        ("image,cat,dog", ["1,0", "0,1", "1,0"], HARD),
        ("image;cat;dog;note", ["0,75;0,25;x", "0,1;0,9;", "0,6;0,4;y"], SOFT),
        ("image,label,cat,dog", ["dog,75,25", "dog,10,90", "dog,60,40"], SOFT),
        ("image,prob_cat,prob_dog", ["0.3,0.1", "0.1,0.9", "0.9,0.6"], SOFT),
        ("image,label,confidence", ["cat,", "dog,", "cat,"], HARD),
        ("image,p_cat,p_dog", ["1,", ",1", "1,"], HARD),
        ("image,label_0,label_1,prob_0,prob_1", ["cat,dog,0.75,0.25", "dog,cat,0.9,0.1", "cat,dog,0.6,0.4"], SOFT),
        ("image,label,top1,top1_score", ["dog,cat,75", "dog,dog,90", "dog,cat,60"], SOFT),
        ("image,pred,conf,pred2,conf2", ["cat,0.75,dog,0.25", "dog,0.9,cat,0.1", "cat,0.6,dog,0.4"], SOFT),
    ],
)
def test_the_forms_that_users_save(ask, header, cells, expected):
    lesson = ask(table(header, *cells))
    assert lesson.classes == ["cat", "dog"]
    np.testing.assert_allclose(lesson.probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("probabilities", [False, True])
def test_what_predict_writes_reads_back(ask, tmp_path, probabilities):
    classes, shares = ["=1+1", "drift", "p_x"], np.array([[0.8, 0.1, 0.1], [0.2, 0.6, 0.2], [0.3, 0.3, 0.4]])
    made = dhd.Predictions(list(NAMES), classes, shares, np.full(3, 0.5), np.zeros(3, bool))
    made.to_csv(tmp_path / "made.csv", probabilities=probabilities)
    lesson = ask((tmp_path / "made.csv").read_text())
    assert lesson.classes == classes
    np.testing.assert_allclose(lesson.probabilities, shares, atol=1e-6)


def test_a_label_stays_the_likeliest_however_low_its_confidence(ask):
    assert ask(table("image,label,confidence", "x,0.01", "y,0", "z,1")).labels.tolist() == [0, 1, 2]


def test_classes_below_the_best_few_share_what_is_left(ask):
    lesson = ask(table("image,index_0,index_1,prob_0,prob_1", "3,1,0.5,0.3", "0,2,0.9,0.1", "1,,0.7,"))
    assert lesson.classes == ["0", "1", "2", "3"]
    expected = [[0.1, 0.3, 0.1, 0.5], [0.9, 0, 0.1, 0], [0.1, 0.7, 0.1, 0.1]]
    np.testing.assert_allclose(lesson.probabilities, expected, atol=1e-6)


def test_the_truth_in_numbered_columns_is_no_ranking(ask):
    lesson = ask(table("image,label_0,label_1,prob_0,prob_1", "0,1,0.75,0.25", "0,1,0.1,0.9", "1,0,0.6,0.4"))
    np.testing.assert_allclose(lesson.probabilities, SOFT, atol=1e-6)


def test_a_class_may_have_the_name_of_a_label_column(ask):
    assert ask(table("image,target,clutter", "0.9,0.1", "0.2,0.8", "1,0")).classes == ["target", "clutter"]
    assert ask(table("image,target,x,y", "0,0.9,0.1", "1,0.2,0.8", "0,1,0")).classes == ["x", "y"]


def test_a_named_label_column_comes_before_probabilities(ask):
    text = table("image,mine,p_x,p_y", "cat,1,0", "dog,1,0", "cat,1,0")
    assert ask(text, label_column="mine").probabilities.tolist() == HARD


def test_records_and_list_files(ask):
    records = [{"image": name, "cat": cat, "dog": dog} for name, (cat, dog) in zip(NAMES, SOFT, strict=True)]
    np.testing.assert_allclose(ask(json.dumps(records), "teacher.json").probabilities, SOFT, atol=1e-6)
    assert ask("a/one.png cat\na/two.png dog\nb/three.png cat", "teacher.txt").probabilities.tolist() == HARD


@pytest.mark.parametrize(
    "names",
    [
        ("one.png", "two.png", "three.png"),
        ("one", "two", "three"),
        (r".\a\one.png", r".\a\two.png", r".\b\three.png"),
        *([f"{folder}/{name}" for name in NAMES] for folder in ("field", "ROOT/field", "/content/drive/field")),
    ],
)
def test_the_ways_to_name_an_image(ask, names):
    assert ask(table("image,label", "cat", "dog", "cat", names=names)).probabilities.tolist() == HARD


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("image,label", "cat", "dog", "cat") + "\nc/one.png,dog", r"line 5: .* has no image c/one.png\. 1 of"),
        (table("image,label", "cat", "dog", ""), "no prediction for 1 of the 3 images, such as b/three.png"),
        ("image,label\nx.png,cat\ny.png,dog", "No row matches any of its images, which have names like a/one.png"),
        (table("image,label", "cat", "dog", "cat") + "\na/one.png,dog", "line 5: .* 'dog' here, and 'cat' in an"),
        (table("image,label", "cat", "cat", "cat"), "predicts only 'cat'"),
        (table("image,cat,dog", "2.5,1", "-1,3", "4,0.5"), "has no labels.*add up to 1"),
        (table("image,p_cat,p_dog", "2.5,1", "-1,3", "4,0.5"), "line 3: p_cat is '-1', which is no probability"),
        (table("image,cat,dog", "0.5,0.5", "high,0.5", "1,0"), "line 3: cat is 'high', which is no probability"),
        (table("image,cat,dog", "0.5,0.5", "nan,nan", "1,0"), "no prediction for 1 of the 3 images"),
        (table("image,label,confidence", "cat,1", "dog,inf", "cat,1"), "line 3: confidence is 'inf'"),
        (table("image,label,confidence", "cat,1", "dog,", "cat,1"), "line 3: confidence is ''"),
        (table("image,p_cat,p_dog", "0.5,0.5", "0.2,", "1,0"), "line 3: p_dog is ''"),
        (table("image,label", "0.93", "1e-05", "1"), "look like scores"),
        (table("image,prediction", "[0.1 0.9]", "[1 0]", "[0.5 0.5]"), "look like scores"),
        (table("image,label", "cat (0.9)", "dog (0.8)", "cat (0.7)"), "look like scores"),
        (table("image,p_cat,prob_cat", "1,0", "0,1", "1,0"), "two columns for the class 'cat'"),
    ],
)
def test_a_fault_is_named(ask, text, message):
    with pytest.raises(dhd.DhdError, match=message):
        ask(text)


def test_a_file_name_that_two_images_have_is_refused(ask, tmp_path):
    (tmp_path / "field/b/one.png").write_bytes((tmp_path / "field/b/three.png").read_bytes())
    with pytest.raises(dhd.DhdError, match=r"one.png could be a/one.png or b/one.png"):
        ask("image,label\none.png,cat\ntwo.png,dog")


def test_skipping_leaves_out_both_stray_rows_and_images_with_none(ask):
    with pytest.warns(UserWarning, match="They are left out") as noted:
        lesson = ask("image,label\nb/three.png,dog\ngone.png,dog\na/one.png,cat", skip_bad=True)
    assert len(noted) == 2
    assert [lesson.images.name(index) for index in range(len(lesson.images))] == ["a/one.png", "b/three.png"]
    assert lesson.labels.tolist() == [0, 1]
