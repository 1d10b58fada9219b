from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from dhd.data import open_images, open_labelled
from dhd.errors import DhdError

GREY = np.stack([np.full((5, 6), shade, np.uint8) for shade in (10, 20)])


class Camera(IterableDataset):
    classes = ("zero", "one")

    def __iter__(self):
        return zip(GREY, [1, 0], strict=True)


def shades(images):
    return [images.read(index).max() for index in range(len(images))]


@pytest.fixture
def pets(tmp_path):
    for index in range(20):
        folder = tmp_path / ("cat" if index < 10 else "dog")
        folder.mkdir(exist_ok=True)
        Image.new("L", (6, 5), index).save(folder / f"{index:02}.png")
    return tmp_path


@pytest.mark.parametrize(
    "data",
    [
        (GREY, [7, 3]),
        (GREY, np.array([[7.0], [3.0]])),
        [torch.tensor(GREY), torch.tensor([7, 3])],
        ([Image.fromarray(image) for image in GREY], ("7", b"3")),
        [(GREY[0], 7), (GREY[1], 3)],
        [{"path": "/gone.png", "img": GREY[0], "label": 7}, {"path": "/gone.png", "img": GREY[1], "label": 3}],
        [{"photo": Image.fromarray(image), "labels": label} for image, label in zip(GREY, [7, 3], strict=True)],
        TensorDataset(torch.tensor(GREY)[:, None] / 255, torch.tensor([7, 3])),
    ],
)
def test_labelled_forms(data):
    labelled = open_labelled(data)
    assert (shades(labelled.images), labelled.labels) == ([10, 20], ["7", "3"])


@pytest.mark.parametrize("data", [GREY, tuple(GREY), [Image.fromarray(GREY[0]), torch.tensor(GREY[1])]])
def test_two_images_are_not_a_pair(data):
    assert shades(open_images(data)) == [10, 20]
    with pytest.raises(DhdError, match="has no labels"):
        open_labelled(data)


def test_listed_paths_keep_their_names(pets):
    images = open_images((pets / "dog/12.png", str(pets / "cat/03.png")))
    assert (shades(images), images.name(0)) == ([12, 3], str(pets / "dog/12.png"))


@pytest.mark.parametrize("labels", [[0.5, 1], [None, 1], np.eye(2)])
def test_bad_labels_matter_only_when_they_are_needed(labels):
    pair = (GREY[..., None], labels)
    assert shades(open_images(pair)) == [10, 20]
    with pytest.raises(DhdError, match="label 0 is"):
        open_labelled(pair)


def test_an_iterable_dataset_with_class_names():
    data = open_labelled(Camera())
    assert (shades(data.images), data.labels) == ([10, 20], ["one", "zero"])


def test_torchvision_targets_spare_loading_every_image(pets):
    loaded = []
    dataset = ImageFolder(pets, transform=lambda image: loaded.append(image) or ToTensor()(image))
    open_images(dataset).name(0)
    assert not loaded
    data = open_labelled(dataset)
    assert len(loaded) < 10
    assert (shades(data.images), data.labels) == ([*range(20)], ["cat"] * 10 + ["dog"] * 10)


def test_targets_are_not_trusted_once_items_are_relabelled(pets):
    class Corrected(ImageFolder):
        def __getitem__(self, index):
            image, label = super().__getitem__(index)
            return image, 1 if index == 1 else label

    edited = ImageFolder(pets)
    edited.samples = edited.samples[::-1]
    assert open_labelled(edited).labels[0] == "dog"
    assert open_labelled(Corrected(pets)).labels[:3] == ["cat", "dog", "cat"]
    assert open_labelled(ImageFolder(pets, target_transform=lambda label: 1 - label)).labels[0] == "1"


def test_split_and_joined_datasets_keep_their_class_names(pets):
    data = open_labelled(ConcatDataset([Subset(ImageFolder(pets), [15, 2]), Subset(ImageFolder(pets), [11])]))
    assert (shades(data.images), data.labels) == ([15, 2, 11], ["dog", "cat", "dog"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "holds no images"),
        (None, "type NoneType"),
        ([{"scan": GREY[0], "mask": GREY[1]}], r"have the keys \['scan', 'mask'\]"),
        (DataLoader(GREY), r"Pass its `\.dataset`"),
        (TensorDataset(-torch.ones(1, 3, 5, 5)), "image 0 of the TensorDataset .* already normalised"),
    ],
)
def test_what_is_not_images_is_refused(data, message):
    with pytest.raises(DhdError, match=message):
        open_images(data).read(0)


def test_a_hugging_face_dataset_names_its_labels():
    class Rows(list):
        features = {"image": None, "label": SimpleNamespace(names=["cat", "dog"])}  # noqa: RUF012

    assert open_labelled(Rows([{"image": GREY[0], "label": 1}, {"image": GREY[1], "label": 0}])).labels == [
        "dog",
        "cat",
    ]
    with pytest.raises(DhdError, match=r"has no labels: item 0 has the keys \['image', 'fine', 'coarse'\]"):
        open_labelled([{"image": GREY[0], "fine": 1, "coarse": 0}])
