"""What adapting does behind a pretrained backbone, frozen or fine-tuned, and in each precision."""

import copy

import pytest
import torch
from torch import nn

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.model.embedder import Embedder

FORGET = {"lr": 0.05, "backbone_rate": 1, "anneal": False}


@pytest.fixture(scope="module")
def pretrained(model, printed, once):
    """The small net's backbone stands in for a pretrained one, since it has learnt something and needs no download."""
    network, (images, labels) = copy.deepcopy(model.network), printed_digits(300, seed=1)
    modules = network.encoder.backbone, nn.Sequential(network.neck, network.classifier)
    validation = images[labels < 4], labels[labels < 4]
    return once("pretrained", lambda: dhd.attach(*modules, printed, size=16, validation=validation, augment="affine"))


def check_accuracy(model):
    check = model.source.memory[model.source.memory.check]
    return model.evaluate((check.images.numpy(), check.labels.numpy())).accuracy


@pytest.mark.parametrize("fine_tune", [False, True], ids=["frozen", "fine-tuned"])
@pytest.mark.slow
def test_it_gains_and_keeps_the_source(pretrained, handwritten, printed, fine_tune):
    adapted = dhd.adapt(pretrained, handwritten[0], fine_tune=fine_tune, steps=100)
    assert adapted.verdict.findings[0].name == "unconfirmed_gain"  # Its one witness has taught it.
    assert adapted.evaluate(handwritten).accuracy > pretrained.evaluate(handwritten).accuracy + 0.03
    assert adapted.evaluate(printed).accuracy > 0.97


def test_fine_tuning_that_forgets_the_source_is_caught(pretrained, handwritten):
    options = {"method": "self-training", "fine_tune": True, "steps": 20, "settings": FORGET}
    adapted = dhd.adapt(pretrained, handwritten[0], **options)
    source = adapted.verdict.source_accuracy
    assert (source.before, source.after) == (check_accuracy(pretrained), check_accuracy(adapted))
    assert source.after < 0.6 < source.before
    assert "forgetting" in [finding.name for finding in adapted.verdict.findings]
    assert dhd.adapt(pretrained, handwritten[0], select=True, **options).verdict.outcome == "kept the original"


@pytest.mark.parametrize("verb", ["adapt", "stream"])
@pytest.mark.parametrize("kind", ["model", "pretrained"])
def test_no_embedding_outlives_the_weights_that_made_it(kind, verb, request, handwritten):
    model, options = request.getfixturevalue(kind), {"fine_tune": True, "settings": {"lr": 0.01, "backbone_rate": 1}}
    if verb == "adapt":
        result = dhd.adapt(model, handwritten[0], steps=10, select=False, remember=0, **options)
    else:
        # The guard may take back every step at this rate, and the result is then the original.
        stream = dhd.Stream(model, fine_tune=True, settings={**options["settings"], "guard": False})
        stream.step(handwritten[0][:64])
        result = stream.result()
    memory = result.source.memory.replayed
    embeddings = Embedder(result.encoder).embed(memory.images)
    means = torch.stack([embeddings[memory.labels == label].mean(0) for label in range(4)])
    assert memory.embeddings is None
    torch.testing.assert_close(result.source.statistics.mean, means)


@pytest.mark.parametrize(("precision", "dtype"), [("fp32", torch.float32), ("bf16", torch.bfloat16)])
@pytest.mark.parametrize("verb", ["train", "adapt", "stream"])
def test_steps_run_in_the_precision_that_was_asked_for(verb, precision, dtype, model, printed):
    seen = set()

    def note(layer, _, output):
        if isinstance(layer, nn.Conv2d | nn.Linear) and output.requires_grad:
            seen.add(output.dtype)

    with nn.modules.module.register_module_forward_hook(note):
        if verb == "train":
            settings = {"steps": 2, "head_epochs": 1}
            result = dhd.train(printed, size=8, augment="none", settings=settings, precision=precision)
        elif verb == "adapt":
            result = dhd.adapt(model, printed[0][:8], steps=2, select=False, precision=precision)
        else:
            stream = dhd.Stream(model, precision=precision)
            stream.step(printed[0][:8])
            result = stream.result()
    assert seen == {dtype}
    assert {weight.dtype for weight in result.network.parameters()} == {torch.float32}
