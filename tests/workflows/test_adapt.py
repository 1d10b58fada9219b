import shutil

import numpy as np
import pytest
import torch

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.methods.double_head import DoubleHead
from dhd.model.embedder import Embedder

CPU = torch.device("cpu")
QUICK = {"steps": 4, "select": False, "device": "cpu"}


def test_it_helps_keeps_the_source_and_does_not_vouch_for_itself(model, adapted, handwritten, printed):
    assert adapted.evaluate(handwritten).accuracy > model.evaluate(handwritten).accuracy + 0.05
    assert adapted.evaluate(printed).accuracy > 0.97
    verdict = adapted.verdict
    assert (verdict.outcome, verdict.findings[0].name) == ("unsure", "unconfirmed_gain")
    before, after = (np.array(one.predict(handwritten[0]).labels) for one in (model, adapted))
    assert verdict.changed == pytest.approx(np.mean(before != after))
    assert verdict.class_shares.after["1"] == pytest.approx(np.mean(after == "1"))
    assert verdict.drift.before == pytest.approx(model.predict(handwritten[0]).drift.mean(), abs=1e-4)
    assert verdict.drift.after == pytest.approx(adapted.predict(handwritten[0]).drift.mean(), abs=1e-4)
    assert verdict.drift.after < verdict.drift.before
    assert verdict.check_images == 8
    assert (verdict.estimated_accuracy, adapted.info()["last_verdict"]["estimated_accuracy"]) == (None, None)


@pytest.mark.parametrize("kind", ["model", "frozen_model"])
def test_labels_and_folders_change_no_weight(kind, request, handwritten, save_folders, tmp_path, same_weights):
    model = request.getfixturevalue(kind)
    images, labels = (part[:60] for part in handwritten)
    untouched = model.copy_to(CPU)
    by_class = save_folders(tmp_path / "true", images, labels)
    shuffled = save_folders(tmp_path / "shuffled", images, np.random.default_rng(0).permutation(labels))
    (tmp_path / "flat").mkdir()
    for index, file in enumerate(by_class.glob("*/*")):
        shutil.copy(file, tmp_path / "flat" / f"{-index}.png")
    first = dhd.adapt(model, by_class, **QUICK)
    assert not torch.equal(first.network.neck[1].weight, model.network.neck[1].weight)
    assert same_weights(first, dhd.adapt(model, shuffled, **QUICK))
    assert same_weights(first, dhd.adapt(model, tmp_path / "flat", labelled=shuffled, **QUICK))
    assert not same_weights(first, dhd.adapt(model, by_class, seed=1, **QUICK))
    assert same_weights(model, untouched)
    assert len(model.history) == 1


def test_labelled_images_are_scored_before_and_after(model, handwritten):
    result = dhd.adapt(model, handwritten[0], labelled=handwritten, **QUICK)
    assert result.verdict.labelled.before == model.evaluate(handwritten)
    assert result.verdict.labelled.after == result.evaluate(handwritten)


def test_a_run_gone_wrong_returns_the_original(model, handwritten, same_weights):
    result = dhd.adapt(model, handwritten[0], steps=12, settings={"lr": 5})
    assert (result.verdict.outcome, result.verdict.step, result.verdict.changed) == ("kept the original", 0, 0)
    assert same_weights(result, model)


def test_more_of_the_source_keeps_the_original(own_modules, printed):
    model = dhd.attach(*own_modules, printed, size=12, mean=[0.2] * 3, std=[0.5] * 3)
    images, labels = printed_digits(800, seed=1)
    verdict = dhd.adapt(model, images[labels < 4], steps=20).verdict
    assert verdict.outcome == "kept the original"
    assert verdict.findings[0].name == "no_gain"


def test_a_refusal_comes_before_the_work(frozen_model, handwritten, monkeypatch):
    monkeypatch.setattr(DoubleHead, "losses", lambda *_: pytest.fail("A step was taken."))
    verdict = dhd.adapt(frozen_model, handwritten[0][:19]).verdict
    assert (verdict.outcome, verdict.step) == ("kept the original", 0)
    assert "takes about 20" in verdict.reason


def test_batch_norm_keeps_the_sources_statistics(model, adapted):
    assert all(map(torch.equal, model.network.buffers(), adapted.network.buffers()))


def test_a_model_that_never_gives_a_class_has_helped_only_if_it_gained(model, handwritten):
    blind = model.copy_to(CPU)
    blind.network.classifier[-1].bias.data[2] = -100
    result = dhd.adapt(blind, handwritten[0], steps=30)
    assert (
        result.verdict.outcome != "helped"
        or result.evaluate(handwritten).accuracy > blind.evaluate(handwritten).accuracy
    )
    assert result.verdict.class_shares.after["2"] == 0


def test_a_loss_that_turns_non_finite_is_an_error(model, handwritten):
    with pytest.raises(dhd.DhdError, match=r"the array: by step \d+, .* no longer finite"):
        dhd.adapt(model, handwritten[0], steps=30, settings={"lr": 1e30})


def test_outputs_that_overflow_are_an_error(model, handwritten):
    with pytest.raises(dhd.DhdError, match="no longer finite"):
        dhd.adapt(model, handwritten[0], steps=1, settings={"lr": 1e8})


def test_check_images_are_never_replayed(model, handwritten, printed, monkeypatch):
    replayed, losses = set(), DoubleHead.losses

    def spy(method, batch):
        replayed.update(image.numpy().tobytes() for image in batch.source)
        return losses(method, batch)

    monkeypatch.setattr(DoubleHead, "losses", spy)
    dhd.adapt(model, handwritten[0][:8], steps=3, select=False, settings={"source_batch": 128})
    assert replayed == {image.numpy().tobytes() for image in model.source.memory.images[~model.source.memory.check]}
    dhd.adapt(model, handwritten[0][:8], source=printed, steps=6, select=False, settings={"source_batch": 256})
    assert len(replayed) > 280
    assert not replayed & {image.numpy().tobytes() for image in model.source.memory.images[model.source.memory.check]}


def test_remembered_images_join_the_memory_and_the_model_adapts_again(adapted, handwritten, tmp_path):
    first = dhd.adapt(adapted, handwritten[0], remember=3, **QUICK)
    added = first.source.memory[first.source.memory.stage == 2]
    assert added.labels.bincount().tolist() == [3] * 4
    assert first.predict(added.images.numpy()).labels == [str(label) for label in added.labels.tolist()]
    first.save(tmp_path / "m.dhd")
    second = dhd.adapt(dhd.load(tmp_path / "m.dhd"), 255 - handwritten[0], **QUICK)
    assert (second.info()["images"], second.info()["target_images"]) == (52, 12)


@pytest.mark.parametrize("kind", ["model", "frozen_model"])
def test_without_a_memory_only_the_default_method_runs(kind, request, handwritten, printed):
    model = request.getfixturevalue(kind).copy_to(CPU)
    model.source.memory = model.source.memory[torch.zeros(40, dtype=torch.bool)]
    result = dhd.adapt(model, handwritten[0], **QUICK)
    assert result.verdict.source_accuracy is None
    assert result.info()["images"] == 0
    with pytest.raises(dhd.DhdError, match="holds none"):
        dhd.adapt(model, handwritten[0], method="double-head-paper")
    assert dhd.adapt(model, handwritten[0], method="double-head-paper", source=printed, steps=3).verdict.step == 3


def test_only_fine_tuning_moves_a_pretrained_backbone(frozen_model, handwritten):
    def backbone(model):
        return torch.nn.utils.parameters_to_vector(weight.contiguous() for weight in model.encoder.parameters())

    frozen = dhd.adapt(frozen_model, handwritten[0], **QUICK)
    tuned = dhd.adapt(frozen_model, handwritten[0], fine_tune=True, **QUICK)
    assert torch.equal(backbone(frozen), backbone(frozen_model))
    assert not torch.equal(backbone(tuned), backbone(frozen_model))
    again = dhd.adapt(tuned, handwritten[0], remember=1, **QUICK)
    fresh = torch.cat(list(Embedder(tuned.encoder).batches(tuned.source.memory.images)))
    torch.testing.assert_close(again.source.memory.embeddings[:40], fresh)


@pytest.mark.parametrize("method", ["double-head", "double-head-paper"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_one_image_is_a_target(model, handwritten, method, precision):
    result = dhd.adapt(model, handwritten[0][:1], method=method, precision=precision, **QUICK)
    assert np.isfinite(result.predict(handwritten[0]).probabilities).all()
    assert "too few" in result.verdict.reason


def test_a_target_that_clusters_by_site_keeps_the_original():
    random = np.random.default_rng(0)
    upper_half = np.repeat([1, -1], 4)[:, None, None] * np.ones((8, 8, 3))
    # Each site has its own backdrop, which the classifier ignores, and its own mix of classes.
    backdrop = np.tile(random.choice([-25, 25], (4, 8, 3)), (2, 1, 1))

    def images(count, sited):
        signs = random.choice([-1, 1], (count, 1, 1, 1))
        sites = np.where(random.random(signs.shape) < 0.8, signs, -signs)
        pixels = 128 + 2.5 * signs * upper_half + sited * sites * backdrop + random.normal(0, 14, (count, 8, 8, 3))
        return pixels.clip(0, 255).astype(np.uint8), (signs.ravel() > 0).astype(int)

    classifier = torch.nn.Linear(192, 1, bias=False)
    classifier.weight.data = 2 * torch.tensor(upper_half).permute(2, 0, 1).reshape(1, -1).float()
    model = dhd.attach(torch.nn.Flatten(), classifier, images(400, False), validation=images(200, False))
    target = images(500, True)
    result = dhd.adapt(model, target[0], steps=100)
    assert result.verdict.outcome == "kept the original"
    assert result.evaluate(target).accuracy > 0.97
