"""Classes with fewer images than the memory, and sets smaller than a batch, through `train` and `adapt`."""

import numpy as np
import pytest

import dhd


@pytest.mark.parametrize("counts", [(1, 1), (1, 3, 14)])
@pytest.mark.parametrize("pretrained", [False, True])
def test_a_tiny_source_and_target(printed, handwritten, hub_folder, same_weights, tmp_path, counts, pretrained):
    chosen = np.concatenate([np.flatnonzero(printed[1] == label)[:count] for label, count in enumerate(counts)])
    source = printed[0][chosen], printed[1][chosen]
    backbone = {"backbone": str(hub_folder)} if pretrained else {"size": 8}
    dhd.train(source, settings={"steps": 5, "head_epochs": 1}, augment="none", **backbone).save(tmp_path / "m.dhd")
    model = dhd.load(tmp_path / "m.dhd")
    assert model.source.memory.labels.bincount().tolist() == [min(count, 10) for count in counts]
    assert len(model.source.memory.images.unique(dim=0)) == len(model.source.memory)
    for target in handwritten[0][:1], handwritten[0][:3]:
        careful = dhd.adapt(model, target, steps=2)
        assert (careful.verdict.outcome, "too few" in careful.verdict.reason) == ("kept the original", True)
        forced = dhd.adapt(model, target, steps=2, select=False, remember=2)
        assert not same_weights(forced, model)
        predictions = forced.predict(target)
        assert np.isfinite(predictions.drift).all()
        np.testing.assert_allclose(predictions.probabilities.sum(1), 1, atol=1e-5)
