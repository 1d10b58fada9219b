"""Labels with a target that is larger than the probe."""

from types import SimpleNamespace

import numpy as np
import pytest

import dhd
from dhd.training import teaching
from tests.clusters import pretended_ray  # noqa: F401
from tests.labelling.test_whole import RARE, asked, small_probe, target  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", ["model", "frozen_model"])
def test_the_rest_of_a_rare_class_is_taught(kind, target, pretended_ray, request, monkeypatch):  # noqa: F811
    (images, labels), model, lessons = target, request.getfixturevalue(kind), []
    first, learn = asked(model, images, 30), teaching._learn
    monkeypatch.setattr(teaching, "_learn", lambda *given: lessons.append(given[3]) or learn(*given))
    rows = np.union1d(first, np.flatnonzero(labels == RARE)[:2])
    adapted = dhd.adapt(model, images, learn_from=(images[rows], labels[rows]), steps=3, ray=True)
    finds = lessons[-1]
    places = [int(finds.images.name(at)) for at in range(len(finds.images))]
    assert not set(places) & set(rows)
    assert set(places) & set(np.flatnonzero(labels == RARE))
    assert adapted.verdict.measured.labels == 25
    assert len(pretended_ray) == (2 if kind == "model" else 3)


def test_a_sitting_measures_by_no_image_that_was_searched_for(model, target, tmp_path, monkeypatch):  # noqa: F811
    (images, labels), table = target, tmp_path / "labels.csv"
    first = asked(model, images, 30)
    table.write_text("image,label\n" + "".join(f"{at},{labels[at]}\n" for at in first))
    monkeypatch.setattr("dhd.workflows.label.Desk", lambda sitting, *_: SimpleNamespace(serve=lambda *_: sitting))
    answers = dhd.label(model, images, table).answers.values()
    assert (len(answers), sum(answer.weight == 0 for answer in answers)) == (30, 5)
