from dataclasses import replace

import pytest
import torch

import dhd
from dhd.training import selection
from dhd.training.retreating import may_forget_a_target, retreat


@pytest.mark.parametrize(("last_to_turn", "part"), [(0.01, 1 / 16), (0.3, 5 / 16), (0.99, 1)])
def test_it_goes_back_as_far_as_all_but_two_answers_in_a_hundred_stay(last_to_turn, part):
    layer, turns_at = torch.nn.Linear(1, 1, bias=False), torch.tensor([0.0] * 97 + [last_to_turn, 0.995, 0.995])
    layer.load_state_dict({"weight": torch.ones(1, 1)})
    retreat(layer, {"weight": torch.zeros(1, 1)}, lambda: layer.weight[0] > turns_at)
    assert layer.weight.item() == part


@pytest.mark.slow
def test_only_a_target_that_was_learnt_and_not_remembered_holds_a_run_back(model, handwritten, monkeypatch):
    def adapt(start, **options):
        return dhd.adapt(start, handwritten[0][:100], steps=10, shares="equal", **options)

    def distance(one, other):
        pairs = zip(one.network.parameters(), other.network.parameters(), strict=True)
        return sum(float((a - b).detach().square().sum()) for a, b in pairs)

    remembered = adapt(model, select=False, remember=2)
    first = replace(remembered, source=replace(remembered.source, memory=remembered.source.memory.of_source))
    assert [may_forget_a_target(one) for one in (model, remembered, first)] == [False, False, True]
    monkeypatch.setattr("dhd.workflows.adapt.outcome", lambda *_: "unsure")
    held = adapt(first)
    monkeypatch.setattr(selection, "may_forget_a_target", lambda _: False)
    assert 0 < distance(held, first) < distance(adapt(first), first)
