import copy
from dataclasses import replace

import pytest
import torch

import dhd


def outputs(model, images):
    with torch.no_grad():
        features = model.network.features(images.permute(0, 3, 1, 2).float())
        return model.network.classifier(features).double(), model.source.source_head(features).double()


def margins(logits, labels):
    return logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)


def test_margins_are_the_networks_own_and_the_model_is_unchanged(model, handwritten, same_weights):
    before = copy.deepcopy(model)
    target = torch.stack([model.preprocessing.fit(image[..., None].repeat(3, 2)) for image in handwritten[0][:50]])
    found = dhd.theory(model, target.numpy(), rho=4, gamma=0.5, steps=5, device="cpu")
    (task, head), (target_task, target_head) = outputs(model, model.source.memory.images), outputs(model, target)
    error = (1 - margins(task, model.source.memory.labels) / 4).clamp(0, 1).mean()
    assert found.source_margin_error == pytest.approx(float(error), abs=1e-4)
    assert found.epsilon_s == pytest.approx(0.5 * float(margins(head, task.argmax(1)).min()), abs=1e-3)
    assert found.epsilon_t == pytest.approx(0.5 * float(margins(target_head, target_task.argmax(1)).max()), abs=1e-3)
    assert (found.source_images, found.target_images) == (len(model.source.memory), 50)
    assert same_weights(model, before)


def test_a_shift_has_a_discrepancy_and_the_same_images_have_none(model, printed, handwritten):
    options = {"source": printed, "gamma": 0, "steps": 100, "device": "cpu"}
    shifted, same = (dhd.theory(model, images, **options) for images in (handwritten[0], printed[0]))
    assert shifted.discrepancy > 0.5
    assert same.discrepancy == pytest.approx(0, abs=1e-5)
    assert (shifted.epsilon_s, shifted.source_coefficient, shifted.target_coefficient) == pytest.approx((0, 2, 2))


def test_the_seed_decides_and_the_order_does_not(frozen_model, handwritten):
    def measured(images, seed):
        return dhd.theory(frozen_model, images, steps=10, seed=seed, device="cpu")

    images = handwritten[0][:40]
    assert measured(images, 0) == measured(images[::-1].copy(), 0) != measured(images, 1)


def test_remembered_target_images_are_no_source(model, handwritten):
    remembered = replace(
        model,
        source=replace(
            model.source, memory=replace(model.source.memory, stage=torch.ones_like(model.source.memory.stage))
        ),
    )
    with pytest.raises(dhd.DhdError, match="holds none"):
        dhd.theory(remembered, handwritten[0])


@pytest.mark.parametrize("mistake", [{"rho": 0}, {"gamma": float("nan")}, {"steps": 0}])
def test_bad_numbers_are_refused(model, handwritten, mistake):
    with pytest.raises(dhd.DhdError, match=f"{next(iter(mistake))} must be"):
        dhd.theory(model, handwritten[0], **mistake)
