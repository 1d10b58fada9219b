"""A second backbone advises a run, or takes the classifier over."""

import re

import numpy as np
import pytest
import torch

import dhd
from dhd.data import open_images
from dhd.model.embedder import Embedder
from dhd.model.file.container import read_container
from dhd.model.witnesses import open_adviser
from dhd.training import offline
from tests.saved_models import save_matcher
from tests.worlds import as_images, attached, drawn

pytestmark = pytest.mark.slow

CPU, QUICK = torch.device("cpu"), {"steps": 2, "select": False}
INPUT = {"size": 12, "mean": [0.2] * 3, "std": [0.5] * 3}


@pytest.fixture(scope="module")
def light(own_modules, printed):
    return dhd.attach(*own_modules, printed, **INPUT)


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr("dhd.source.heads._FEWEST_STEPS", 2)


def moved(result, original):
    pairs = zip(result.encoder.parameters(), original.encoder.parameters(), strict=True)
    return [not torch.equal(*pair) for pair in pairs]


def coloured(count, seed):
    """Red, green and blue images, which any backbone tells apart."""
    truth = np.arange(count) % 3
    noise = np.random.default_rng(seed).integers(150, size=(count, 4, 4, 3))
    return (100 * np.eye(3)[truth][:, None, None] + noise).astype(np.uint8), truth


def test_a_light_backbone_learns_from_a_witness_that_is_in_neither_file_nor_export(
    light, hub_folder, handwritten, tmp_path, monkeypatch
):
    images = handwritten[0][:60]
    monkeypatch.setattr("dhd.model.witnesses.USUAL_WITNESS", str(hub_folder))
    alone = dhd.adapt(light, images, **QUICK)  # Its input is too small for the usual witness.
    monkeypatch.setattr("dhd.model.witnesses.LARGEST_SMALL_SIDE", 11)
    advised, frozen = (dhd.adapt(light, images, fine_tune=fine_tune, **QUICK) for fine_tune in (None, False))
    assert [moved(one, light) for one in (alone, frozen)] == [[False] * 4] * 2
    assert moved(advised, light) == [False, False, True, True]
    assert [one.history[-1]["witness"] for one in (alone, frozen, advised)] == [None, "tiny-dino", "tiny-dino"]
    assert not torch.equal(*(one.source.statistics.mean for one in (advised, light)))
    assert all(moved(dhd.adapt(advised, images, fine_tune=True, **QUICK), advised))

    def shapes(model, name):
        model.save(tmp_path / f"{name}.dhd")
        exported = torch.jit.load(dhd.export(model, tmp_path / name, format="torchscript").files[0]).state_dict()
        stored = read_container(tmp_path / f"{name}.dhd")[1]
        return {key: one.shape for key, one in (stored | exported).items() if key != "memory.embeddings"}

    assert shapes(advised, "advised") == shapes(alone, "alone")
    assert str(hub_folder.parent).encode() not in (tmp_path / "advised.dhd").read_bytes()


def test_a_heavy_backbone_stays_frozen_and_none_is_its_own_witness(frozen_model, light, hub_folder, monkeypatch):
    images, witness = coloured(9, 0)[0], str(hub_folder)
    assert dhd.adapt(frozen_model, images, witness=witness, **QUICK).history[-1]["witness"] is None
    monkeypatch.setattr(offline, "_AFFORDABLE", 10)
    assert not any(moved(dhd.adapt(light, images, witness=witness, **QUICK), light))


def test_a_witness_that_cannot_be_loaded_gives_one_warning(light, handwritten, same_weights, tmp_path):
    with pytest.warns(UserWarning, match="goes on without this witness") as said:
        result = dhd.adapt(light, handwritten[0][:60], witness=str(tmp_path), **QUICK)
    assert (len(said), result.history[-1]["witness"]) == (1, None)
    assert same_weights(result, dhd.adapt(light, handwritten[0][:60], witness="none", **QUICK))


def test_a_witness_has_scores_if_it_matches_text_or_has_seen_the_memory(hub_folder, tmp_path):
    save_matcher(tmp_path)
    (images, truth), classes = coloured(12, 1), ["glass", "metal", "paper"]
    model = dhd.attach(torch.nn.Flatten(), torch.nn.Linear(48, 3), coloured(12, 0), size=4)

    def scores(folder, memory):
        adviser = open_adviser(str(folder), None, classes, model.conversion, CPU)
        return adviser.witness(open_images(images), memory, "fp32").scores

    expected = dhd.attach(tmp_path, classes=classes).predict(images, precision="fp32").probabilities
    np.testing.assert_allclose(scores(tmp_path, None).softmax(1), expected, atol=1e-5)
    assert scores(hub_folder, None) is None
    assert scores(hub_folder, model.source.memory).argmax(1).tolist() == truth.tolist()


@pytest.mark.parametrize("source", ["a memory", "statistics alone", "none"])
def test_no_embedding_outlives_a_backbone_that_learnt_from_labels(
    source, own_modules, printed, handwritten, hub_folder, monkeypatch
):
    seen, imagine = [], offline.imagined_source
    monkeypatch.setattr(offline, "imagined_source", lambda *given: seen.append(given[1]) or imagine(*given))
    known = {"classes": range(4)} if source == "none" else {"source": printed, "memory": 5 * (source == "a memory")}
    model, images = dhd.attach(*own_modules, **known, **INPUT), handwritten[0][:60]
    options = {"learn_from": (images[:12], handwritten[1][:12]), "settings": {"lr": 0.01}, **QUICK}
    result = dhd.adapt(model, images, witness=str(hub_folder), precision="fp32", **options)
    assert any(moved(result, model))
    embed, statistics = Embedder(result.encoder, precision="fp32").embed, result.source.statistics
    examples = embed(result.source.memory.replayed.images if source == "a memory" else open_images(images))
    if source == "none":
        torch.testing.assert_close(seen[-1].mean(0), examples.mean(0), atol=1e-3, rtol=0)
    else:
        assert statistics.counts.sum() == len(examples)
        torch.testing.assert_close(statistics.shares @ statistics.mean, examples.mean(0), atol=1e-3, rtol=0)


def test_a_backbone_that_cannot_see_the_classes_is_told_of_the_witnesss(hub_folder, tmp_path):
    (images, truth), blind = coloured(120, 0), torch.nn.Linear(48, 4).requires_grad_(False)
    blind.weight.zero_()
    model = dhd.attach(torch.nn.Sequential(torch.nn.Flatten(), blind), torch.nn.Linear(4, 3), classes=range(3), size=4)
    options = {"learn_from": (images[:30], truth[:30]), "witness": str(hub_folder)}
    verdict = dhd.adapt(
        model, images, fine_tune=False, steps=2, goal=0.8, report=tmp_path / "r.html", **options
    ).verdict
    other = verdict.measured.alternative
    assert (other.backbone, verdict.decision) == (str(hub_folder), "do not ship")
    assert (other.accuracy.before, other.accuracy.after) == pytest.approx((1 / 3, 1), abs=0.15)
    assert (verdict.outcome, verdict.measured.shortfall < 0.15) == ("unsure", True)
    page = re.sub("</?code>", "", (tmp_path / "r.html").read_text())
    assert "dhd adapt M.dhd TARGET --out N.dhd --learn-from LABELS --witness tiny-dino --backbone tiny-dino" in page
    assert str(hub_folder.parent) not in page
    result = dhd.adapt(model, images, backbone=other.backbone, goal=0.8, **options)
    assert (result.verdict.outcome, result.verdict.decision) == ("helped", "ship")
    assert result.evaluate(coloured(60, 1)).accuracy > 0.95


def test_moving_keeps_the_classes_the_history_and_the_memory(hub_folder, tmp_path):
    source, (images, truth) = coloured(30, 0), coloured(90, 1)
    classifier = torch.nn.Linear(48, 3, bias=False)
    classifier.weight.data = torch.eye(3).repeat_interleave(16, 1) / 4
    model = dhd.attach(torch.nn.Flatten(), classifier, source, validation=coloured(30, 2), size=4)
    result = dhd.adapt(model, images, backbone=str(hub_folder), shares="equal", remember=1, out=tmp_path / "m.dhd")
    opened, memory = dhd.load(tmp_path / "m.dhd"), model.source.memory
    assert (opened.info()["backbone"], opened.classes) == ("tiny-dino", model.classes)
    assert (opened.history[:-1], opened.info()["parent"]) == (model.history, model.id)
    kept = opened.source.memory[opened.source.memory.stage == 0]
    assert (kept.labels.tolist(), kept.check.tolist()) == (memory.labels.tolist(), memory.check.tolist())
    torch.testing.assert_close(kept.embeddings, Embedder(opened.encoder).embed(kept.images), atol=1e-4, rtol=0)
    assert (result.verdict.source_accuracy.after, opened.evaluate((images, truth)).accuracy) == (1, 1)
    assert dhd.export(opened, tmp_path / "deploy", format="torchscript").difference < 1e-4
    assert dhd.adapt(opened, images, **QUICK).verdict.step == 2


def test_a_small_net_that_is_moved_by_its_own_opinion_cannot_vouch_for_that(model, hub_folder, handwritten):
    verdict = dhd.adapt(model, handwritten[0], backbone=str(hub_folder), witness="none", shares="equal").verdict
    assert verdict.findings[-1].name in ("unconfirmed_gain", "no_gain")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "small"}, "use dhd distil"),
        ({"backbone": "resnet1888"}, "resnet1888: a backbone is"),
        *(
            ({"backbone": "any", **one}, "takes no --")
            for one in ({"steps": 5}, {"fine_tune": True}, {"method": "ent"})
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_move_that_cannot_be_is_refused_before_the_work(options, message, monkeypatch):
    monkeypatch.setattr(offline.OfflineSession, "start", lambda _: pytest.fail("The work began."))
    with pytest.raises(dhd.DhdError, match=message):
        dhd.adapt(attached(), as_images(drawn([3] * 3)[0]), **options)


@pytest.mark.parametrize("role", ["witness", "backbone"])
def test_a_run_with_a_matcher_adds_a_class_and_resumes(role, same_weights, tmp_path):
    save_matcher(tmp_path / "clip")
    (images, truth), names = coloured(60, 0), np.array(["glass", "metal", "paper"])
    model = dhd.attach(torch.nn.Flatten(), torch.nn.Linear(48, 2), classes=names[:2].tolist(), size=4)
    options = {role: str(tmp_path / "clip"), **({"steps": 2} if role == "witness" else {}), "select": False}
    options |= {"learn_from": (images[:12], names[truth[:12]].tolist()), "new_classes": True}
    first, resumed = (
        dhd.adapt(model, images, checkpoint=tmp_path / "c", resume=one, **options) for one in (False, True)
    )
    assert (first.classes, first.history[-1]["witness"]) == (names.tolist(), "clip")
    assert same_weights(first, resumed)
