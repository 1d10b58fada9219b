"""The verdict on checkpoints whose quality is known, because the test makes them."""

from dataclasses import replace

import pytest
import torch

from dhd.data import open_images
from dhd.judging import rules
from dhd.judging.evidence import Tally, check_correct
from dhd.judging.referee import Referee
from dhd.judging.summary import outcome as outcome_of
from dhd.judging.verdict import Change
from dhd.model.embedder import Embedder
from dhd.model.tuning import Tuning
from dhd.model.witnesses import own_witness
from dhd.report.words.findings import reason as reason_of
from dhd.training.selection import Selection
from tests.worlds import heard

CPU = torch.device("cpu")


def selection_for(model, images, selects):
    probe = Embedder(model.encoder, Tuning.SMALL).prepare(open_images(images))
    first, checks = model.observe(probe), int(model.source.memory.check.sum())
    hearing = heard([own_witness(model.encoder, first)], classes=4, shares=torch.ones(4) / 4)
    referee = Referee(hearing, first, checks, check_correct(model), taught=False, moves=True)
    return Selection(model, Tuning.SMALL, referee, lambda: model.observe(probe), selects)


@pytest.fixture
def judge(model, handwritten):
    def judge(*checkpoints, images=handwritten[0], selects=True):
        trained = model.copy_to(CPU)
        selection = selection_for(trained, images, selects)
        for step, checkpoint in enumerate(checkpoints, start=1):
            trained.network.load_state_dict(checkpoint.network.state_dict())
            selection.consider(step)
        selection.finish()
        findings = rules.judge(selection.best.evidence, rules.OFFLINE)
        return outcome_of(findings, selects), reason_of(findings).lower(), selection.best.step, trained

    return judge


def damaged(model, change):
    twin = model.copy_to(CPU)
    with torch.no_grad():
        change(twin.network.classifier[-1])
    return twin


def drop_a_class(layer):
    layer.bias[2] = -100


def swap_two_classes(layer):
    layer.weight[:2] = layer.weight[[1, 0]]


def test_a_good_checkpoint_beats_a_later_collapse(judge, adapted):
    outcome, _, step, result = judge(adapted, damaged(adapted, drop_a_class))
    assert (outcome, step) == ("helped", 1)
    assert torch.equal(result.network.classifier[-1].bias, adapted.network.classifier[-1].bias)


@pytest.mark.parametrize("change", [drop_a_class, swap_two_classes])
@pytest.mark.parametrize(("selects", "expected"), [(True, "kept the original"), (False, "unsure")])
def test_a_damaged_model_never_helped(judge, adapted, change, selects, expected):
    outcome, reason, _, _ = judge(damaged(adapted, change), selects=selects)
    assert outcome == expected
    assert "nothing was better" in reason or "forgot the source" in reason


def test_no_change_keeps_the_original(judge, model):
    outcome, reason, _, _ = judge(model)
    assert outcome == "kept the original"
    assert "nothing was better" in reason


def test_a_tiny_target_keeps_the_original(judge, adapted, handwritten):
    outcome, reason, _, _ = judge(adapted, images=handwritten[0][:19])
    assert outcome == "kept the original"
    assert "19 images are too few" in reason


def test_forgetting_a_class_that_the_target_lacks_is_noticed(judge, model, printed):
    lacking = printed[0][printed[1] < 2]

    def drop_two_classes(layer):
        layer.bias[2:] = -100

    outcome, reason, _, _ = judge(damaged(model, drop_two_classes), images=lacking)
    assert outcome == "kept the original"
    assert "forgot the source" in reason


@pytest.mark.parametrize(
    ("second", "chosen"),
    [({"tally": Tally(91)}, 2), ({"tally": Tally(89)}, 1), ({"tally": Tally(200), "check_correct": Change(8, 0)}, 1)],
    ids=["nearly as good", "a point worse", "better but forgetful"],
)
def test_a_later_checkpoint_wins_unless_it_is_clearly_worse_or_harmed(second, chosen, model, handwritten, monkeypatch):
    selection = selection_for(model, handwritten[0][:20], selects=True)
    original, tallies = selection.original, {1: {"tally": Tally(100)}, 2: second}

    def examine(_, step, *__):
        return replace(original, step=step, evidence=replace(original.evidence, images=1000, **tallies[step]))

    monkeypatch.setattr(Referee, "examine", examine)
    for step in tallies:
        selection.consider(step)
    assert selection.best.step == chosen
