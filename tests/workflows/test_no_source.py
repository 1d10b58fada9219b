"""Every verb on a model that was attached without a source."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import dhd
from dhd.data import open_images
from dhd.methods.registry import METHODS
from dhd.model.embedder import Embedder
from dhd.model.imagining import imagined_source

INPUT = {"size": 12, "mean": [0.2] * 3, "std": [0.5] * 3, "classes": [0, 1, 2, 3], "device": "cpu"}


@pytest.fixture(scope="module")
def bare(own_modules):
    return dhd.attach(nn.Sequential(*own_modules), **INPUT)


def test_what_cannot_be_known_is_unavailable(bare, own_modules, handwritten, tmp_path, same_weights):
    info = bare.info()
    assert (info["images"], info["source_heads"], info["source_accuracy"]) == (0, [], None)
    assert np.isnan(bare.predict(handwritten[0]).drift).all()
    adapted = dhd.adapt(bare, handwritten[0], report=tmp_path / "r.html")
    verdict = adapted.verdict
    assert (verdict.source_accuracy, verdict.estimated_accuracy, verdict.check_images) == (None, None, 0)
    assert math.isnan(verdict.drift.before)
    assert "unavailable" in (tmp_path / "r.html").read_text()
    assert adapted.evaluate(handwritten).accuracy > bare.evaluate(handwritten).accuracy + 0.03
    adapted.save(tmp_path / "m.dhd")
    again = dhd.load(tmp_path / "m.dhd", nn.Sequential(*own_modules))
    assert same_weights(adapted, again)
    assert not again.source.statistics.known
    assert not again.drift(handwritten[0]).drifted
    assert again.drift(255 - handwritten[0]).drifted


@pytest.mark.parametrize("name", METHODS)
def test_a_method_runs_or_says_that_it_needs_the_source(name, bare, handwritten):
    recipe, images = METHODS[name], handwritten[0][:64]

    def run():
        if "adapt" in recipe.verbs:
            return dhd.adapt(bare, images, method=name, steps=4, select=False)
        stream = dhd.Stream(bare, method=name)
        for batch in images[:1], images[1:]:
            stream.step(batch)
        return stream.result()

    if recipe.source == "needed" or recipe.needs_source_head:
        with pytest.raises(dhd.DhdError, match=f"{name} (replays source images|needs a source head)"):
            run()
    elif name == "tent":
        with pytest.raises(dhd.DhdError, match="norm"):
            run()
    else:
        ours, theirs = (model.predict(images).probabilities for model in (run(), bare))
        assert np.abs(ours - theirs).max() > 0


def test_a_source_can_still_be_replayed(bare, printed, handwritten):
    adapted = dhd.adapt(bare, handwritten[0], source=printed, steps=30, select=False)
    assert adapted.evaluate(printed).accuracy > 0.95


def test_labels_teach_it_and_add_classes(bare, handwritten, save_folders, tmp_path):
    images, labels = handwritten
    target = save_folders(tmp_path / "target", images, np.zeros_like(labels))
    asked = dhd.suggest(bare, target, n=8, out=tmp_path / "ask.csv")
    assert len(asked) == 8
    images = np.concatenate([images, 255 - images[:30]])
    labels = np.concatenate([labels, [4] * 30])
    taught = dhd.adapt(bare, images, learn_from=(images[::5], labels[::5]), new_classes=True)
    unseen = tuple(np.delete(part, np.s_[::5], 0) for part in (images, labels))
    scores = taught.evaluate(unseen)
    assert (scores.accuracy > 0.85, scores.per_class["4"].recall > 0.5) == (True, True)
    assert not taught.source.statistics.known


def test_the_scale_of_the_embeddings_does_not_matter(own_modules, handwritten):
    features, classifier = own_modules
    larger, smaller = nn.Linear(32, 32, bias=False), nn.Linear(32, 4)
    larger.load_state_dict({"weight": 64 * torch.eye(32)})
    smaller.load_state_dict({"weight": classifier.weight / 64, "bias": classifier.bias})
    images, exact = handwritten[0], {"precision": "fp32"}  # A faster arithmetic would round the added layer.
    usual, scaled = (
        dhd.adapt(dhd.attach(*modules, **INPUT), images, steps=20, select=False, **exact).predict(images, **exact)
        for modules in (own_modules, (nn.Sequential(features, larger), smaller))
    )
    np.testing.assert_allclose(usual.probabilities, scaled.probabilities, atol=1e-3)


def test_classes_that_the_target_lacks_are_not_forgotten(bare, printed, handwritten):
    adapted = dhd.adapt(bare, handwritten[0][handwritten[1] < 2], steps=150, select=False)
    assert adapted.evaluate(printed).accuracy > 0.9


def test_an_imagined_class_is_that_class_to_the_classifier(bare, handwritten):
    embeddings = Embedder(bare.encoder).embed(open_images(handwritten[0][handwritten[1] == 0]))
    assert bare.observe([imagined_source(bare.network, embeddings).mean]).predicted.tolist() == [0, 1, 2, 3]


def test_lopsided_predictions_are_never_said_to_have_helped(bare, handwritten):
    verdict = dhd.adapt(bare, handwritten[0][handwritten[1] == 1], steps=5).verdict
    assert verdict.outcome == "kept the original"
