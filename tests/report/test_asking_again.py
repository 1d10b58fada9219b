"""A new round of questions replaces only a file that nobody has written in."""

import json

import numpy as np
import pytest

from dhd.data import open_images
from dhd.errors import DhdError
from dhd.report.pages.asking import Questions, check_form, write_questions

QUESTIONS = Questions(open_images(np.zeros((2, 8, 8), np.uint8)), ["cat", "dog"], [0, 1], [0.5, 0.5])


@pytest.mark.parametrize("name", ["ask.csv", "ask.json", "ask.html"])
def test_unanswered_questions_may_be_replaced(name, tmp_path):
    write_questions(tmp_path / name, QUESTIONS)
    check_form(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ask.csv", b"image,label\na.png,cat,\nb.png,,dog"),
        ("ask.csv", b"image,answer\na.png,cat"),
        ("ask.csv", b"image,label,mine\na.png,,cat"),
        ("ask.csv", b"image,label\na.png;cat"),
        ("ask.csv", b'image,label\n"a.png,\nb.png,cat'),
        ("ask.csv", b"a.png,cat"),
        ("ask.csv", "image\tlabel\na.png\tcat".encode("utf-16")),
        ("ask.csv", b"PK\x03\x04\xff"),
        ("ask.json", b'[{"image": "a.png", "label": "cat"},]'),
        ("ask.json", b'{"a.png": "cat"}'),
        ("ask.json", json.dumps([{"data": {"image": "a.png"}, "predictions": [], "annotations": [{}]}]).encode()),
    ],
)
def test_answers_are_kept_though_they_cannot_be_read(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DhdError, match="would be lost"):
        check_form(tmp_path / name)
