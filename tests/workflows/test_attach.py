import copy

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.transforms import v2

import dhd

INPUT = {"size": (12, 12), "mean": [0.2] * 3, "std": [0.5] * 3, "device": "cpu"}


def own_logits(features, classifier, images, resize):
    pixels = torch.from_numpy(images)[:, None].expand(-1, 3, -1, -1) / 255
    with torch.no_grad():
        return classifier(features((resize(pixels) - 0.2) / 0.5))


def test_probabilities_and_modules_are_unchanged(own_modules, printed, handwritten):
    before = copy.deepcopy(own_modules[0].state_dict())
    model = dhd.attach(*own_modules, printed, **INPUT)
    expected = own_logits(*own_modules, handwritten[0], v2.Resize((12, 12))).softmax(1)
    np.testing.assert_allclose(model.predict(handwritten[0]).probabilities, expected, atol=1e-5)
    assert model.info()["source_accuracy"] == model.evaluate(printed).accuracy > 0.95
    adapted = dhd.adapt(model, handwritten[0], fine_tune=True, steps=5, select=False)
    torch.testing.assert_close(own_modules[0].state_dict(), before, atol=0, rtol=0)
    assert own_modules[0].training
    assert (adapted.verdict.estimated_accuracy, adapted.verdict.source_accuracy) == (None, None)


def test_validation_gives_the_check_images_unless_it_was_trained_on(own_modules, printed, handwritten):
    source, validation = (tuple(part[span] for part in printed) for span in (slice(200), slice(150, None)))
    model = dhd.attach(*own_modules, source, validation=validation, **INPUT)
    assert model.info()["source_images_scored"] == 120
    adapted = dhd.adapt(model, handwritten[0], steps=150)
    assert adapted.verdict.check_images == 8
    assert adapted.evaluate(handwritten).accuracy > model.evaluate(handwritten).accuracy


def test_a_single_logit_becomes_two_classes(own_modules, printed):
    features, classifier = own_modules
    single = nn.Linear(32, 1)
    single.load_state_dict({name: (value[1] - value[0])[None] for name, value in classifier.state_dict().items()})
    images, labels = (part[printed[1] < 2] for part in printed)
    model = dhd.attach(features, single, (images, labels), **INPUT)
    expected = own_logits(features, single, images, v2.Resize((12, 12))).sigmoid()[:, 0]
    np.testing.assert_allclose(model.predict(images).probabilities[:, 1], expected, atol=1e-5)


def test_permuted_classes_are_refused_with_the_likely_order(own_modules, printed):
    names = np.array(["b", "d", "a", "c"])
    source = printed[0], names[printed[1]]
    with pytest.raises(dhd.DhdError, match=r"look permuted.*classes=\['b', 'd', 'a', 'c'\]"):
        dhd.attach(*own_modules, source, **INPUT)
    assert dhd.attach(*own_modules, source, classes=names, **INPUT).evaluate(source).accuracy > 0.95


class Calling(nn.Module):
    """A module followed by a function, which neither the weights nor the printed form show."""

    def __init__(self, module, function):
        super().__init__()
        self.module, self.function = module, function

    def forward(self, inputs):
        return self.function(self.module(inputs))


def test_modules_that_differ_only_in_code_share_no_cached_features(own_modules, printed):
    features, classifier = own_modules
    plain, halved = (
        dhd.attach(Calling(features, function), classifier, printed, **INPUT).source.statistics.mean
        for function in (torch.clone, lambda rows: rows / 2)
    )
    torch.testing.assert_close(halved, plain / 2)


def test_modules_that_squeeze_take_a_single_image(own_modules, printed, handwritten):
    model = dhd.attach(*(Calling(module, torch.squeeze) for module in own_modules), printed, **INPUT)
    assert model.predict(255 - handwritten[0][:1]).probabilities.shape == (1, 4)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_modules_that_do_not_fit_are_refused(own_modules, printed):
    features, classifier = own_modules
    for modules, options, message in (
        ((features, nn.Linear(32, 7)), INPUT, "7 outputs, for 4 classes"),
        ((features, nn.Sequential(classifier, nn.Softmax(1))), INPUT, "gives probabilities"),
        ((features, classifier), {"size": 40}, r"failed on images of shape \[2, 3, 40, 40\]"),
        ((features, Calling(classifier, lambda logits: logits.sigmoid().squeeze())), INPUT, "gives probabilities"),
        ((features, nn.utils.weight_norm(nn.Linear(32, 4))), INPUT, "remove_weight_norm"),
        ((features, torch.jit.script(classifier)), INPUT, "TorchScript module"),
        ((features, len), INPUT, "Two torch modules"),
    ):
        with pytest.raises(dhd.DhdError, match=message):
            dhd.attach(*modules, printed, **options)


def test_the_file_needs_the_modules_back(own_modules, printed, tmp_path, same_weights):
    model = dhd.attach(*own_modules, printed, **INPUT)
    model.save(tmp_path / "m.dhd")
    with pytest.raises(dhd.DhdError, match="--module package:factory"):
        dhd.load(tmp_path / "m.dhd")
    with pytest.raises(dhd.DhdError, match="does not fit the given modules"):
        dhd.load(tmp_path / "m.dhd", (own_modules[0], nn.Linear(32, 9)))
    assert same_weights(model, dhd.load(tmp_path / "m.dhd", lambda: (own_modules[0], nn.Linear(32, 4))))
