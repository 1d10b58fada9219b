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


@pytest.mark.parametrize("remembered", [40, 0], ids=["with a memory", "without one"])
def test_a_rate_that_wrecks_a_model_is_taken_back(model, handwritten, remembered):
    model = model.copy_to(torch.device("cpu"))
    model.memory, before = model.memory[:remembered], model.evaluate(handwritten).accuracy
    guarded, wrecked = (streamed(model, *handwritten, lr=0.1, warm_up=0, guard=guard) for guard in (True, False))
    assert wrecked.scores.online_accuracy < before - 0.2
    assert guarded.scores.online_accuracy > before - 0.02
    assert guarded.result().evaluate(handwritten).accuracy > before - 0.02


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
    assert same_weights(streamed(unsure, handwritten[0][:64]).result(), unsure)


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
    assert ("unreliable" in result.history[-1]["outcome"]) == (foreign > 0 and size > 4)


def test_a_checkpoint_holds_no_sum_of_embeddings(frozen_model, handwritten, tmp_path):
    """Whoever has the first model could take its part from such a sum, and be left with the first images."""
    states, width = [], frozen_model.statistics.mean.shape[1]
    for images in handwritten[0][:9], handwritten[0][9:18]:
        streamed(frozen_model, images, lr=0, guard=False).save(tmp_path / "state")
        state = torch.load(tmp_path / "state")["state"]
        states.append({**state["trainer"]["method"]["state"], **state["referee"]})
    wide = [name for name, tensor in states[0].items() if width in tensor.shape]
    assert wide
    assert [name for name in wide if not torch.equal(states[0][name], states[1][name])] == []
