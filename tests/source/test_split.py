import numpy as np
import pytest
import torch

from dhd.data import open_labelled
from dhd.source import duplicates
from dhd.source.split import Split


def bursts(scenes, frames):
    """Each scene's frames differ in noise and exposure. The first pixel names the scene."""
    random = np.random.default_rng(0)
    pixels = np.repeat(random.uniform(40, 200, (scenes, 12, 12)), frames, 0)
    pixels = pixels * random.uniform(0.8, 1.2, (len(pixels), 1, 1)) + random.normal(0, 3, pixels.shape)
    pixels[:, 0, 0] = scene = np.repeat(np.arange(scenes), frames)
    return open_labelled((pixels.clip(0, 255).astype(np.uint8), scene % 2))


def scenes_of(part):
    return [int(part.images.read(index)[0, 0, 0]) for index in range(len(part))]


@pytest.mark.parametrize(("scenes", "frames"), [(60, 5), (6, 40), (200, 1)])
@pytest.mark.parametrize("compared", [2048, 96])
def test_a_burst_stays_on_one_side(scenes, frames, compared, monkeypatch):
    monkeypatch.setattr(duplicates, "_COMPARED", compared)
    torch.manual_seed(0)
    split = Split.drawn(bursts(scenes, frames), 0.5)
    trained, held = scenes_of(split.trained), scenes_of(split.held)
    assert not set(trained) & set(held)
    assert split.held.labels.bincount().tolist() == [max(frames, scenes * frames // 20)] * 2
    assert [trained[first] for first in split.groups] == trained
    assert len(split.groups.unique()) == len(set(trained))


@pytest.mark.parametrize("nearness", [0, 0.5])
def test_an_exact_copy_is_never_on_both_sides_even_under_another_label(printed, nearness):
    images, labels = np.concatenate([printed[0], printed[0][:250]]), np.concatenate([printed[1], printed[1][1:251]])
    split = Split.drawn(open_labelled((images, labels)), nearness)
    trained, held = ({part.images.digest(i) for i in range(len(part))} for part in (split.trained, split.held))
    assert held
    assert not held & trained
