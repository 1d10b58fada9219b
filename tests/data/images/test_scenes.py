import numpy as np
import pytest

from dhd.data import open_images
from dhd.data.images import scenes as module
from dhd.data.images.scenes import scenes
from dhd.scores.evidence import running_worth, worth


def frames(stills, counts):
    """Of each still, that many frames, which differ in noise and exposure."""
    random, pixels = np.random.default_rng(0), np.repeat(stills, counts, 0)
    pixels = pixels * random.uniform(0.8, 1.2, (len(pixels), 1, 1)) + random.normal(0, 3, pixels.shape)
    return open_images(pixels.clip(0, 255).astype(np.uint8))


def stills(count):
    return np.random.default_rng(1).uniform(40, 200, (count, 12, 12))


@pytest.mark.parametrize("counts", [[20] * 15, [3] * 100, [1] * 200 + [30, 2], [1] * 50, [60], [1]])
@pytest.mark.parametrize("compared", [2048, 128])
def test_the_frames_of_a_scene_are_found_in_any_order(counts, compared, monkeypatch):
    monkeypatch.setattr(module, "_COMPARED", compared)
    order = np.random.default_rng(0).permutation(sum(counts))
    truth = np.repeat(np.arange(len(counts)), counts)[order]
    found = scenes(frames(stills(len(counts)), counts).subset(order), truth % 3)
    assert found.tolist() == [truth.tolist().index(scene) for scene in truth]


def test_one_wrong_label_does_not_hide_a_scene_and_two_cameras_are_not_two_scenes():
    labels = np.repeat([0, 1], 50)
    labels[7] = 1
    assert worth(scenes(frames(stills(2), 50), labels)) == 2
    assert worth(scenes(frames(stills(2), 50), np.arange(100) % 2)) == 100


def test_distinct_digits_stay_apart(handwritten):
    assert worth(scenes(open_images(handwritten[0]), handwritten[1])) == len(handwritten[1])


def test_the_worth_of_groups_is_kishs():
    groups = np.random.default_rng(0).integers(0, 9, 40)
    assert running_worth(groups).tolist() == [n**2 // (np.bincount(groups[:n]) ** 2).sum() for n in range(1, 41)]
    assert [worth(np.repeat(np.arange(15), 20)), worth(np.arange(7)), worth(np.arange(0))] == [15, 7, 0]
