"""Labels with a target that is larger than the probe."""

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
