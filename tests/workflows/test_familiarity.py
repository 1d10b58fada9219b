import numpy as np
import pytest
import torch

import dhd
from dhd.data import open_images
from dhd.data.demo_digits import printed_digits
from dhd.drift.tally import measure_domain
from dhd.drift.updating import DomainUpdate, RunningDomainUpdate
from dhd.model.embedder import Embedder


@pytest.fixture(scope="module")
def unseen(model):
    """Source images that the model has not seen, and their labels."""
    images, labels = printed_digits(600, seed=1)
    return images[labels < len(model.classes)], labels[labels < len(model.classes)]


def alarms(model, *domains):
    return [model.drift(images).drifted for images in domains]


def test_a_new_model_knows_its_source_alone(model, frozen_model, unseen, handwritten):
    for one in model, frozen_model:
        assert alarms(one, unseen[0], handwritten[0], 255 - unseen[0]) == [False, True, True]


def test_every_source_image_calibrates_a_frozen_backbone(frozen_model, printed):
    assert frozen_model.drift_reference["images"] == len(printed[1])


def test_a_source_with_hardly_any_held_out_images_still_has_an_alarm(unseen):
    images, labels = unseen
    few = np.concatenate([np.flatnonzero(labels == label)[:14] for label in (0, 1)])
    model = dhd.train((images[few], labels[few]), size=12, augment="affine", settings={"steps": 60})
    noise = np.random.default_rng(0).integers(0, 256, (200, 12, 12, 3), np.uint8)
    assert alarms(model, images[labels < 2], noise) == [False, True]


def test_a_class_mix_is_no_new_domain(model, unseen):
    images, labels = unseen
    assert not any(alarms(model, *(images[labels == label] for label in np.unique(labels))))


def test_an_adapted_model_knows_its_source_and_its_target_and_no_other(adapted, unseen, handwritten):
    assert alarms(adapted, unseen[0], handwritten[0], 255 - unseen[0]) == [False, False, True]


@pytest.mark.parametrize("settings", [{"lr": 0.3}, {"lr": 1e-9}], ids=["wrecked", "idle"])
@pytest.mark.parametrize("select", [True, False])
def test_a_run_that_did_not_help_leaves_the_alarm_on(model, handwritten, settings, select):
    failed = dhd.adapt(model, handwritten[0], settings=settings, steps=10, select=select)
    assert failed.drift(handwritten[0]).drifted
    assert failed.verdict.drift.after == pytest.approx(failed.drift(handwritten[0]).score, abs=1e-3)


def updated_offline(known, before, after, trusted):
    update = DomainUpdate(known, backbone_moves=True)
    update.add(before, after)
    return update.result(measure_domain(len(known.shares), after) if trusted else None)


def updated_on_a_stream(known, before, after, trusted):
    update = RunningDomainUpdate(known, backbone_moves=True)
    for rows in torch.arange(len(after.predicted)).split(32):
        update.add(before.rows(rows), after.rows(rows))
    return update.result(trusted)


@pytest.mark.parametrize("updated", [updated_offline, updated_on_a_stream])
def test_confidence_alone_cannot_silence_a_shift_that_the_pixels_do_not_show(model, unseen, updated):
    images = Embedder(model.encoder).prepare(open_images(unseen[0]))
    usual = model.observe(images).signs(images.pixel_statistics)
    doubtful = usual._replace(embeddings=usual.embeddings.flip(1))
    assert model.source.profile.drift(doubtful).mean() > 0.95

    # The run has only pulled its target's features onto the source's.
    assert updated(model.source.profile, doubtful, usual, trusted=False).drift(usual).mean() > 0.95
    assert updated(model.source.profile, doubtful, usual, trusted=True).drift(usual).mean() < 0.6


def test_accepting_a_domain_changes_drift_and_nothing_else(model, unseen, handwritten, same_weights):
    seen, fresh = handwritten[0][::2], handwritten[0][1::2]
    accepted = model.accept(seen)
    assert alarms(accepted, unseen[0], fresh, 255 - fresh) == [False, False, True]
    assert same_weights(model, accepted)
    assert accepted.history[:-1] == model.history
    assert model.drift(fresh).drifted


def test_too_few_images_cannot_be_accepted(model, handwritten):
    with pytest.raises(dhd.DhdError, match="at least 50 images, not 49"):
        model.accept(handwritten[0][:49])


def test_a_model_attached_without_validation_allows_for_its_optimistic_scale(own_modules, printed, unseen, handwritten):
    options = {"size": 12, "mean": (0.2,) * 3, "std": (0.5,) * 3}
    blind = dhd.attach(*own_modules, printed, **options)
    validated = dhd.attach(*own_modules, printed, validation=unseen, **options)
    assert blind.drift(unseen[0]).threshold > validated.drift(unseen[0]).threshold
    assert alarms(blind, unseen[0], handwritten[0]) == [False, True]


@pytest.mark.slow
def test_the_report_shows_a_group_that_looks_like_no_class(frozen_model, unseen, tmp_path):
    known = np.repeat(unseen[0][..., None], 3, 3)
    strangers = np.random.default_rng(0).integers(0, 256, (40, *known.shape[1:]), np.uint8) & np.uint8([255, 0, 63])
    dhd.adapt(frozen_model, np.concatenate([known, strangers]), steps=2, report=tmp_path / "r.html")
    section = (
        (tmp_path / "r.html").read_text().partition("Groups that look like no class")[2].partition("</section>")[0]
    )
    assert "40 images" in section
    assert section.count("<img") >= 6
