import numpy as np
import pytest
import torch

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.source import training

QUICK = {"epochs": 1, "size": 8, "augment": "affine", "device": "cpu"}


def test_it_learns_and_keeps_ten_images_a_class(model, printed):
    assert model.evaluate(printed).accuracy > 0.95
    assert model.source.memory.labels.bincount().tolist() == [10] * 4
    assert model.source.memory.labels[model.source.memory.check].bincount().tolist() == [2] * 4
    assert model.source.profile.n == 32
    assert model.source.profile.shares.tolist() == [0.25] * 4


def test_accelerates_precision_changes_nothing_and_is_named(printed, same_weights, monkeypatch):
    plain = dhd.train(printed, **QUICK)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    with pytest.warns(UserWarning, match="bf16 is ignored"):
        assert same_weights(dhd.train(printed, **QUICK), plain)


@pytest.mark.slow
def test_the_seed_and_the_content_decide_the_weights(printed, same_weights):
    state = torch.get_rng_state()
    first = dhd.train(printed, **QUICK)
    assert torch.equal(state, torch.get_rng_state())
    with torch.no_grad():
        assert same_weights(first, dhd.train(tuple(part[::-1] for part in printed), **QUICK))
    assert not same_weights(first, dhd.train(printed, seed=1, **QUICK))


@pytest.mark.slow
def test_memory_zero_holds_no_image_and_no_name(printed, save_folders, tmp_path, same_weights):
    folder = save_folders(tmp_path / "secret-site", *printed)
    model = dhd.train(folder, memory=0, **QUICK)
    assert model.save(tmp_path / "m.dhd") == model.info()["images"] == model.source.memory.images.numel() == 0
    assert not any(word in (tmp_path / "m.dhd").read_bytes() for word in (b"secret-site", b".png"))
    assert same_weights(model, dhd.train(folder, **QUICK))


def test_validation_images_are_scored_and_never_trained_on(printed):
    source, validation = (tuple(part[rows] for part in printed) for rows in (slice(200), slice(150, 260)))
    model = dhd.train(source, validation=validation, **QUICK)
    unseen = tuple(part[200:260] for part in printed)
    assert (model.info()["source_images_scored"], model.history[0]["images"]) == (60, 260)
    assert model.info()["source_accuracy"] == model.evaluate(unseen).accuracy
    with pytest.raises(dhd.DhdError, match="validates nothing"):
        dhd.train(source, validation=source, **QUICK)


@pytest.mark.parametrize(("steps", "scored"), [(20, 32), (500, 320)])
def test_a_faithful_copy_of_the_teacher_is_scored_on_the_whole_source(printed, hub_folder, steps, scored):
    model = dhd.train(printed, backbone=str(hub_folder), settings={"steps": steps, "head_epochs": 1})
    images, labels = printed_digits(2000, seed=1)
    fresh = model.evaluate((images[labels < 4], labels[labels < 4])).accuracy
    assert model.info()["source_images_scored"] == scored
    assert model.info()["source_accuracy"] == pytest.approx(fresh, abs=1 / scored**0.5)


@pytest.mark.slow
def test_few_small_images_get_the_backbone_that_does_better_on_held_out_ones(printed, hub_folder, monkeypatch):
    monkeypatch.setattr("dhd.source.training._ENOUGH_FOR_THE_SMALL_NET", 2000)
    monkeypatch.setattr("dhd.source.training.DEFAULT_PRETRAINED", str(hub_folder))
    options = {"augment": "none", "settings": {"steps": 60, "head_epochs": 1}}
    # That backbone's weights are random, which is enough for brightness and not for digits.
    brightness = printed[0] // 4 + 190 * (printed[1] % 2).astype(np.uint8)[:, None, None], printed[1] % 2
    assert dhd.train(brightness, **options).info()["backbone"] == "tiny-dino"
    assert dhd.train(printed, **options).info()["backbone"] == "small"


@pytest.mark.slow
def test_a_small_net_that_does_badly_in_a_short_run_is_not_trained(printed, hub_folder, monkeypatch):
    monkeypatch.setattr("dhd.source.training._ENOUGH_FOR_THE_SMALL_NET", 2000)
    monkeypatch.setattr("dhd.source.training.DEFAULT_PRETRAINED", str(hub_folder))
    monkeypatch.setattr("dhd.source.training._TRIAL_STEPS", 2)
    runs, fit = [], training.fit
    monkeypatch.setattr(training, "fit", lambda method, *rest: (runs.append(method.schedule.steps), fit(method, *rest)))
    # The brightness tells two classes from the other two, which the random backbone sees and two steps do not.
    images = printed[0] // 4 + 190 * (printed[1] % 2).astype(np.uint8)[:, None, None]
    model = dhd.train((images, printed[1]), settings={"steps": 10, "head_epochs": 1, "lr": 0.01})
    assert (model.info()["backbone"], runs) == ("tiny-dino", [2])


def test_without_the_pretrained_backbone_small_images_still_train(printed, tmp_path, monkeypatch):
    monkeypatch.setattr("dhd.source.training._ENOUGH_FOR_THE_SMALL_NET", 2000)
    monkeypatch.setattr("dhd.source.training.DEFAULT_PRETRAINED", str(tmp_path))
    with pytest.warns(UserWarning, match="So the small net is trained"):
        assert dhd.train(printed, epochs=1, augment="none").info()["backbone"] == "small"


def test_two_images_are_enough(printed):
    model = dhd.train(tuple(part[:2] for part in printed), **QUICK)
    assert model.info()["images"] == 2
    assert not model.info()["held_out"]


@pytest.mark.slow
def test_classes_that_are_colours_turn_the_colour_augmentation_off():
    random = np.random.default_rng(0)
    labels = np.arange(300) % 3
    images = (random.integers(100, size=(300, 8, 8, 3)) + 120 * np.eye(3)[labels][:, None, None]).astype(np.uint8)
    with pytest.warns(UserWarning, match="seem to depend on colour"):
        model = dhd.train((images, labels), epochs=10, size=8)
    assert model.augment == ("affine",)
    assert model.evaluate((images, labels)).accuracy == 1


@pytest.mark.slow
def test_a_frozen_backbone_keeps_its_weights_and_a_fine_tuned_one_does_not(frozen_model, printed, hub_folder):
    from transformers import AutoModel

    published = AutoModel.from_pretrained(hub_folder).layernorm.weight
    tuned = dhd.train(printed, backbone=str(hub_folder), epochs=1, fine_tune=True, device="cpu")
    assert torch.equal(frozen_model.encoder.backbone.model.layernorm.weight, published)
    assert not torch.equal(tuned.encoder.backbone.model.layernorm.weight, published)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet81"}, "Did you mean 'resnet18'"),
        ({"size": "big"}, "such as 224x224"),
        ({"size": "0x5"}, "from 1 to 4096"),
        ({"memory": -1}, "memory must be at least 0"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"device": "abacus"}, "device 'abacus' cannot be used"),
        ({"precision": "fp8"}, "fp32 or bf16"),
    ],
)
def test_a_bad_option_is_named(printed, options, message):
    with pytest.raises(dhd.DhdError, match=message):
        dhd.train(printed, **options)


def test_steps_take_the_place_of_epochs(printed):
    few = tuple(part[:60] for part in printed)
    assert dhd.train(few, steps=3, size=16, augment="none").history[0]["settings"]["steps"] == 3
    with pytest.raises(dhd.DhdError, match="epochs or steps"):
        dhd.train(few, steps=3, epochs=1, size=16)
