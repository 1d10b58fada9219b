"""The default stream notices harm as it happens, and vouches for no image that it has not understood."""

import numpy as np
import pytest
import torch

import dhd
from dhd.training.guard import Guard


def streamed(model, images, labels=None, size=32, **settings):
    stream = dhd.Stream(model, settings={"target_batch": size, **settings}, device="cpu")
    stream.step(images, labels)
    return stream


@pytest.mark.parametrize(("remembered", "slack"), [(40, 0.02), (0, 0.15)], ids=["with a memory", "without one"])
def test_a_rate_that_wrecks_a_model_is_taken_back(model, handwritten, remembered, slack):
    model = model.copy_to(torch.device("cpu"))
    model.source.memory, before = model.source.memory[:remembered], model.evaluate(handwritten).accuracy
    guarded, wrecked = (streamed(model, *handwritten, lr=0.1, warm_up=0, guard=guard) for guard in (True, False))
    assert wrecked.scores.online_accuracy < before - 0.3
    assert guarded.scores.online_accuracy > before - slack
    assert guarded.result().evaluate(handwritten).accuracy > before - slack


def test_harm_that_no_single_step_showed_saves_the_original(model, handwritten, same_weights, monkeypatch):
    monkeypatch.setattr(Guard, "after_step", lambda *_: None)
    result = streamed(model, *handwritten, lr=0.4, warm_up=0).result()
    assert same_weights(result, model)
    assert result.history[-1]["step"] == 0
    assert result.history[-1]["outcome"].startswith(("gave up", "forgot"))


def test_a_model_that_is_unsure_of_nearly_everything_does_not_learn_from_itself(model, handwritten, same_weights):
    unsure = model.copy_to(torch.device("cpu"))
    for weight in unsure.network.classifier[-1].parameters():
        weight.data /= 10
    result = streamed(unsure, handwritten[0][:64]).result()
    assert same_weights(result, unsure)
    assert result.history[-1]["step"] == 0


def coloured(count, seed, cast=0, foreign=0):
    """Two classes that are red and green, under a colour `cast`, and some `foreign` images that are blue."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.where(np.arange(count) < foreign, 2, np.arange(count) % 2))
    pixels = random.normal(80, 10, (count, 4, 4, 3)) + np.diag([60, 60, 170])[labels][:, None, None] + cast
    return (pixels + (labels == 2)[:, None, None, None] * np.array([60, 0, 0])).clip(0, 255).astype(np.uint8), labels


@pytest.mark.parametrize(("foreign", "size", "familiar"), [(0, 32, True), (150, 32, False), (150, 4, False)])
def test_foreign_images_do_not_become_familiar(foreign, size, familiar):
    classifier = torch.nn.Linear(48, 2, bias=False)
    classifier.weight.data = torch.eye(3)[:2].repeat_interleave(16, 1) / 2
    options = {"mean": [0.5] * 3, "std": [0.5] * 3, "augment": "none", "validation": coloured(100, 1)}
    model = dhd.attach(torch.nn.Flatten(), classifier, coloured(100, 0), **options)
    result = streamed(model, coloured(210, 2, 12, foreign)[0], size=size, repeats=1).result()
    later = coloured(200, 3, 12, 200 * bool(foreign))[0]
    assert model.drift(later).drifted
    assert result.drift(later).drifted != familiar


@pytest.mark.parametrize("adapted_before", [False, True])
def test_noise_does_not_become_familiar_even_with_no_doubt_of_its_shares(model, handwritten, adapted_before):
    noise = np.random.default_rng(0).integers(0, 256, (400, 8, 8), np.uint8)
    stream = dhd.Stream(streamed(model, handwritten[0][:64]).result() if adapted_before else model, shares="equal")
    stream.step(noise[:210])
    assert stream.result().drift(noise[210:]).drifted


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_checkpoints_sums_show_no_single_image(frozen_model, handwritten, tmp_path, count):
    """Whoever has the first model can take its part from a sum. What is left must not span an image's embedding."""
    states, width = [], frozen_model.source.statistics.mean.shape[1]
    stream = dhd.Stream(frozen_model, settings={"lr": 0, "guard": False}, device="cpu")
    for _ in "before", "after":
        stream.save(tmp_path / "state")
        state = torch.load(tmp_path / "state")["state"]
        states.append(state["trainer"]["method"]["state"] | {"sums": state["referee"]["earlier.sums"][:, -width:]})
        stream.step(handwritten[0][:count])
    wide = [name for name, tensor in states[0].items() if tensor.shape[-1:] == (width,)]
    added = torch.cat([(states[1][name] - states[0][name]).reshape(-1, width) for name in wide])
    rank = int(torch.linalg.matrix_rank(added, atol=1e-3))
    assert bool(rank) == (count >= 3)
    assert rank <= count // 3
