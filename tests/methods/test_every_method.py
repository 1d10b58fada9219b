"""What holds for every offline method: it runs on the one loop, on either kind of backbone, and stays finite."""

import ast
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

import dhd
import dhd.methods
from dhd.data.batches.augment import SMALL_KINDS, ImageViews
from dhd.data.batches.batch import Feed
from dhd.methods import METHODS, Setup
from dhd.model.embedder import Embedder
from dhd.model.tuning import Tuning
from dhd.source import heads as source_heads
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from tests.methods.by_hand import CPU, TARGET, build, random_outputs

WITH_SOURCE = ["double-head-paper", "double-head-kd", "double-head-sl", "hrn-dann", "hrn-cdan"]
WITH_SOURCE += ["replay", "mdd", "dann", "cdan", "dan", "coral", "ent"]
NEW_NETWORK = ["hd-shot", "sd-shot", "dine", "nll-ot", "nll-kl"]
NAMED = [*WITH_SOURCE, "self-training", "shot", *NEW_NETWORK]


def flat(module):
    return parameters_to_vector(weight.contiguous() for weight in module.parameters())


def test_these_are_all_the_offline_methods():
    assert {name for name, recipe in METHODS.items() if "adapt" in recipe.verbs} == {"double-head", *NAMED}
    assert {name for name in NAMED if METHODS[name].source == "needed"} == set(WITH_SOURCE)


@pytest.mark.parametrize("kind", ["model", "frozen_model"])
@pytest.mark.parametrize("name", NAMED)
def test_it_adapts(name, kind, request, handwritten, monkeypatch):
    monkeypatch.setattr(source_heads, "_FEWEST_STEPS", 2)  # A new network's heads need not be good here.
    model, target = request.getfixturevalue(kind), handwritten[0][:40]
    adapted = dhd.adapt(model, target, method=name, steps=3, settings={"target_batch": 8}, device="cpu")
    assert (adapted.history[-1]["method"], adapted.verdict.step) == (name, 3)
    assert np.isfinite(adapted.predict(target).probabilities).all()
    assert not flat(adapted.network.neck).equal(flat(model.network.neck))
    assert flat(adapted.encoder).equal(flat(model.encoder)) == (kind == "frozen_model")
    assert adapted.source.scalar_heads.keys() == model.source.scalar_heads.keys()
    for heads in "source_head", "scalar_heads":
        assert flat(getattr(adapted.source, heads)).equal(flat(getattr(model.source, heads))) == (
            name not in NEW_NETWORK
        )


def test_a_new_network_keeps_a_pretrained_backbone_that_it_fine_tunes(frozen_model):
    network = frozen_model.copy_to(CPU.device).network
    network.forget()
    assert flat(network.encoder).equal(flat(frozen_model.encoder))
    assert not flat(network.classifier).equal(flat(frozen_model.network.classifier))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("hardship", ["one image", "identical images", "saturated logits"])
@pytest.mark.parametrize("name", NAMED)
def test_it_stays_finite(name, hardship, precision, model):
    torch.manual_seed(0)
    model = model.copy_to(CPU.device)
    images, labels, kinds = model.source.memory.images[:4], model.source.memory.labels[:4], SMALL_KINDS
    if hardship == "one image":
        images, labels = images[:1], labels[:1]
    elif hardship == "identical images":
        images, kinds = images[:1].repeat(4, 1, 1, 1), ()
    changes = {"steps": 3, "source_batch": len(images), "target_batch": len(images)}
    recipe = METHODS[name]
    if hasattr(recipe.Settings, "apart"):
        changes["apart"] = precision == "fp32"  # Both forms, at no more cost.
    method = recipe(Setup.of(model, False, len(images)), recipe.Settings.defaults(Tuning.SMALL).updated(changes))
    if hardship == "saturated logits":
        # Every classifier and head, a new network's too, ends in a layer that is no wider than the classes.
        for layer in method.modules():
            if isinstance(layer, nn.Linear) and layer.out_features <= len(model.classes):
                layer.register_forward_hook(lambda _, __, logits: 1e4 * logits)
    feed = Feed("hardship", ImageViews(kinds, CPU.device), images, labels, images)

    def observe():
        return model.observe(Embedder(model.encoder).batches(images))

    curves = fit(method, feed, Runtime(CPU.device, precision), "", observe=observe)
    assert np.isfinite([loss for curve in curves.values() for _, loss in curve]).all()
    assert flat(method).isfinite().all()
    assert observe().logits.isfinite().all()


@pytest.mark.parametrize(
    ("name", "changes", "stages", "refreshes"),
    [
        ("double-head-kd", {}, {"adapt": 40, "finish": 20}, range(40, 60, 2)),
        ("double-head-sl", {}, {"adapt": 40, "finish": 20}, []),
        ("shot", {"target_batch": 3}, {"shot": 60}, range(0, 60, 3)),
        ("shot", {"target_batch": 10 * TARGET}, {"shot": 60}, range(60)),
        ("hd-shot", {"target_batch": 3}, {"copy": 30, "shot": 30}, [0, *range(30, 60, 3)]),
        ("dine", {}, {"distil": 30, "sharpen": 30}, range(0, 60, 3)),
        ("nll-ot", {"rounds": 4}, {"adapt": 60}, [0, 15, 30, 45]),
    ],
)
def test_stages_and_refreshes_come_when_they_should(setup, batch, monkeypatch, name, changes, stages, refreshes):
    method, stepped, refreshed = build(name, setup, steps=60, **changes), [], []
    monkeypatch.setattr(method, "losses", lambda _: (stepped.append(method.stage), {"any": flat(method).sum()})[1])

    def observe():
        refreshed.append(len(stepped))
        return random_outputs()

    fit(method, Feed("tiny", batch.views, batch.source, batch.labels, batch.target), CPU, "", observe=observe)
    assert stepped == [stage for stage, steps in stages.items() for _ in range(steps)]
    assert refreshed == list(refreshes)


def test_no_method_holds_a_training_loop():
    """A loop would have to call backward, and to own or step an optimiser."""
    forbidden = {"backward", "optim", "zero_grad", "Trainer", "fit", "DataLoader", "batches"}
    files = list(Path(dhd.methods.__file__).parent.rglob("*.py"))
    assert len(files) > 10
    for file in files:
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        names = {getattr(node, field, None) for node in nodes for field in ("attr", "id", "name", "module")}
        names = {name for name in names if name and not name.startswith("dhd.data.batches.")}  # That is a package.
        assert not forbidden & {part for name in names for part in name.split(".")}, file.name
