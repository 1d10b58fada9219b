import numpy as np
import pytest

import dhd
from dhd.data import open_images
from dhd.labelling.given import open_given

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 8, 8), np.uint8)
CLASSES = ["zero", "Zero", "cafe\u0301", "hair line", "straße"]


def new_classes(*labels):
    return open_given([(IMAGES, labels)], open_images(IMAGES), CLASSES, new_classes=True).new_classes


@pytest.mark.parametrize(
    "name", ["ZERO", " zero", "zero\u200b", "\uff5aero", "café", "hair\u00a0line", "hair_line", "STRASSE", "Dent"]
)
def test_another_spelling_of_a_class_is_no_new_class(name):
    with pytest.raises(dhd.DhdError, match="only in letter case, spacing or the form"):
        new_classes("dent", name)


def test_names_that_really_differ_are_added_and_a_models_own_are_left_alone():
    assert new_classes("Zero", "cafe") == ["cafe"]
    assert set(new_classes("-1", "1")) == {"-1", "1"}
