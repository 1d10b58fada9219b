"""Searching beyond the probe, which has 150 images here."""

import numpy as np
import pytest
import torch
from PIL import Image

import dhd
from dhd.cluster import connected
from dhd.data import open_images
from dhd.data.batches.samples import content_order
from dhd.data.demo_digits import printed_digits
from dhd.data.images import stretches
from dhd.labelling.given import open_given
from dhd.labelling.whole import Whole
from dhd.model.embedder import Embedder
from tests.clusters import pretended_ray  # noqa: F401

pytestmark = pytest.mark.slow

PROBE, RARE = 150, 3


@pytest.fixture(autouse=True)
def small_probe(monkeypatch):
    monkeypatch.setattr("dhd.labelling.hearing._PROBE_IMAGES", PROBE)


@pytest.fixture(scope="module")
def target():
    """About 900 of three digits, and six of the fourth, whose digests lie beyond the probe's."""
    images, labels = printed_digits(3000, seed=1)
    order = np.array(content_order(open_images(images)))
    rows = np.sort(np.r_[order[labels[order] < RARE], order[labels[order] == RARE][-6:]])
    assert RARE not in labels[rows][content_order(open_images(images[rows]))[:PROBE]]
    return images[rows], labels[rows]


def asked(*arguments, **options):
    return np.array(dhd.suggest(*arguments, **options), int)


def test_a_rare_class_beyond_the_probe_is_asked_for_whatever_the_order(model, target, tmp_path, monkeypatch):
    images, labels = target
    first = asked(model, images, 30, out=tmp_path / "ask.json")
    assert len(set(first)) == 30
    assert (labels[first] == RARE).sum() >= 2
    second = asked(model, images, 30, learn_from=(images[first], labels[first]))
    assert len({*first, *second}) == 60
    assert (labels[second] == RARE).sum() >= 2
    monkeypatch.setattr(stretches, "STRETCH", 50)
    assert (len(images) - 1 - asked(model, images[::-1], 30)).tolist() == first.tolist()


def test_an_image_like_no_other_is_asked_for_once(model, target):
    stripes = np.resize(np.uint8([0, 255, 255]), target[0].shape[1:])
    last = open_images(target[0]).digest(content_order(open_images(target[0]))[PROBE])
    copies = [one for one in stripes ^ np.arange(8, dtype="B")[:, None, None] if open_images([one]).digest(0) > last]
    assert len(copies) > 3
    assert (asked(model, np.r_[copies, target[0]], 40) < len(copies)).sum() == 1


def test_a_broken_image_beyond_the_probe_is_named_and_passed_over(model, target, tmp_path):
    for index, image in enumerate(target[0][:200]):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    (tmp_path / "0.png").write_text("broken")
    assert open_images(tmp_path).name(0) == "0.png"
    assert 0 in content_order(open_images(tmp_path))[PROBE:]
    with pytest.warns(UserWarning, match=r"Skipped: .*0\.png"):
        assert len(dhd.suggest(model, tmp_path, 30)) == 30


def test_labels_that_were_searched_for_do_not_measure_and_random_ones_do(model, target):
    images, labels = target
    whole, probed = Whole(open_images(images), 4), content_order(open_images(images))[:PROBE]
    suggested = asked(model, images, 30)
    random = np.random.default_rng(0).choice(np.setdiff1d(range(len(images)), suggested), 30, replace=False)
    rounds = [(images[rows], labels[rows]) for rows in (suggested, random)]
    given = whole.weighed(open_given(rounds, whole.images, model.classes, False))
    unmeasured = {given.images.digest(int(at)) for at in (given.weights == 0).nonzero()}
    assert unmeasured == set(map(whole.images.digest, set(suggested.tolist()) - set(probed)))
    assert len(unmeasured) == 5


def test_ray_gives_the_same_suggestions(model, target, pretended_ray):  # noqa: F811
    assert dhd.suggest(model, target[0], 30, ray=True) == dhd.suggest(model, target[0], 30)
    assert len(pretended_ray) == 2


def test_with_ray_a_frozen_backbone_does_not_run_here(frozen_model, target, pretended_ray, monkeypatch, tmp_path):  # noqa: F811
    images, batches = target[0][:140], []
    right = Embedder(frozen_model.encoder, cached=False).embed(open_images(images))
    monkeypatch.setenv("DHD_CACHE", str(tmp_path))
    with connected(True) as cluster:
        embedder = Embedder(frozen_model.encoder)
        for _ in "first", "again":
            embedder.fetch(open_images(images), cluster)
    monkeypatch.setattr("dhd.model.embedder._Reader.compute", lambda *given: batches.append(given))
    torch.testing.assert_close(embedder.prepare(open_images(images)).embeddings(), right)
    assert (pretended_ray, batches) == ([1], [])


def test_skipping_broken_images_is_rays_work_too(model, target, pretended_ray, tmp_path):  # noqa: F811
    for index, image in enumerate(target[0][:20]):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    (tmp_path / "3.png").write_text("broken")
    files = dhd.Files(tmp_path, skip_bad=True)
    with pytest.warns(UserWarning, match=r"3\.png|1 of 20"):
        assert dhd.suggest(model, files, 5, ray=True) == dhd.suggest(model, files, 5)
    assert len(pretended_ray) == 2
