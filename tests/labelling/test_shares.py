import pytest
import torch

import dhd
from dhd.labelling.shares import parse_shares

CLASSES, SOURCE = ["good", "dent, deep", "a=b"], torch.tensor([0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("equal", [1 / 3] * 3),
        (" Source ", [0.5, 0.25, 0.25]),
        ("good=0.98", [0.98, 0.01, 0.01]),
        ("good=98%", [0.98, 0.01, 0.01]),
        ("good = 0.7, dent, deep=0.2", [0.7, 0.2, 0.1]),
        ("good=0.6,", [0.6, 0.2, 0.2]),
        ("good=1", [1, 0, 0]),
        ("good=0", [0, 0.5, 0.5]),
        ({"good": 0.9, "a=b": "20%"}, [9 / 11, 0, 2 / 11]),
        ({"good": 80, "dent, deep": 15, "a=b": 5}, [0.8, 0.15, 0.05]),
    ],
)
def test_rough_shares_sum_to_one(given, expected):
    assert parse_shares(given, CLASSES, SOURCE).tolist() == pytest.approx(expected)


def test_a_class_may_be_a_number_or_hold_an_equals_sign():
    assert parse_shares({1: 0.75}, ["0", "1"]).tolist() == [0.25, 0.75]
    assert parse_shares("a=b=0.5", CLASSES).tolist() == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("source", "has seen no source"),
        ("good", "equal, source, or CLASS=SHARE"),
        ("", "equal, source, or CLASS=SHARE"),
        ("good=0,98", "equal, source, or CLASS=SHARE"),
        ([0.5, 0.3, 0.2], "equal, source, or CLASS=SHARE"),
        ("god=0.9", "'god', which is no class.*good"),
        ("good=0.5,good=0.4", "twice"),
        ("good=98", "sum to 98"),
        (dict.fromkeys(CLASSES, 0), "sum to 0"),
        *((f"good={text}", f"and not '{text}'") for text in ("most", "-0.1", "nan", "inf")),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(dhd.DhdError, match=message):
        parse_shares(given, CLASSES, torch.zeros(3))
