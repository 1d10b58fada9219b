"""Data as people have it, through a model: each form predicts as its clean twin does."""

import csv

import numpy as np
import pytest
import torch
from PIL import Image

import dhd


def turned(image):
    exif = Image.Exif()
    exif[0x0112] = 8  # To be shown turned a quarter anticlockwise.
    return Image.fromarray(np.rot90(image, -1)), {"exif": exif}


def on_white(image):
    return Image.fromarray(np.dstack([0 * image, 255 - image])), {}


def in_mode(mode, **options):
    return lambda image: (Image.fromarray(image).convert(mode), options)


FILES = {
    "a b.PNG": in_mode("RGB"),
    "照片.Tiff": in_mode("CMYK"),
    "صورة.bmp": in_mode("P"),
    "d.GIF": in_mode("P"),
    "e.webp": in_mode("RGBA", lossless=True),
    "f.png": turned,
    "g.png": on_white,
    "h.tif": lambda image: (Image.fromarray(image.astype(np.uint16) * 257), {}),
    "=1+1.png": in_mode("L"),
}


@pytest.fixture
def digits(printed):
    return printed[0][: len(FILES)]


@pytest.fixture
def untidy(digits, tmp_path):
    folder = tmp_path / "my photos"
    (folder / "__MACOSX").mkdir(parents=True)
    for image, (name, convert) in zip(digits, FILES.items(), strict=True):
        converted, options = convert(image)
        converted.save(folder / name, **options)
    for junk in ".DS_Store", "._f.png", "Thumbs.db", "__MACOSX/f.png":
        (folder / junk).write_text("junk")
    (folder / "f.png").rename(tmp_path / "elsewhere")
    (folder / "f.png").symlink_to(tmp_path / "elsewhere")
    return folder


def assert_same(ours, theirs, order=slice(None)):
    np.testing.assert_allclose(ours.probabilities[order], theirs.probabilities, atol=1e-6)
    np.testing.assert_allclose(ours.drift[order], theirs.drift, atol=1e-5)


def test_an_untidy_folder(model, digits, untidy, tmp_path):
    (untidy / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(dhd.DhdError, match=r"cut\.jpg.*--skip-bad"):
        model.predict(untidy)
    with pytest.warns(UserWarning, match=r"Skipped: .*cut\.jpg"):
        predictions = model.predict(dhd.Files(untidy, skip_bad=True))
    assert_same(predictions, model.predict(digits), [predictions.images.index(name) for name in FILES])
    predictions.to_csv(tmp_path / "p.csv")
    with (tmp_path / "p.csv").open(encoding="utf-8-sig") as written:
        assert {row["image"] for row in csv.DictReader(written)} == {*FILES, "'=1+1.png"} - {"=1+1.png"}


@pytest.mark.parametrize(
    ("name", "top", "line"),
    [
        ("a.txt", "", "/home/them/my photos/{} 3\r\n\r\n"),
        ("a.csv", "Site B;;\r\n;;\r\nNote;PATH;Label\r\n", "1,5;C:\\Users\\them\\{};3\r\n;;\r\n"),
    ],
)
def test_listings_from_another_machine(model, digits, untidy, tmp_path, name, top, line):
    (tmp_path / name).write_bytes("".join([top, *map(line.format, FILES)]).encode("utf-8-sig"))
    assert_same(model.predict(dhd.Files(tmp_path / name, root=untidy)), model.predict(digits))


def test_arrays(model, digits):
    colour = np.repeat(digits[..., None], 3, axis=3)
    for twin in colour, colour / 255, colour.astype(np.float32), torch.tensor(colour).permute(0, 3, 1, 2) / 255:
        assert_same(model.predict(twin), model.predict(digits))


def test_mixed_sizes(model, digits):
    mixed = [np.pad(image, index) for index, image in enumerate(digits)]
    alone = [model.predict([image]).probabilities[0] for image in mixed]
    np.testing.assert_allclose(model.predict(mixed).probabilities, alone, atol=1e-5)


@pytest.mark.filterwarnings("error:Some 16-bit")
def test_the_window_travels_with_the_model(printed, save_folders, same_weights, tmp_path):
    images, labels = (part[:24] for part in printed)
    scans = images.astype(np.uint16) * 16 + 1000
    quick = {"settings": {"steps": 3, "head_epochs": 1}, "size": 8, "augment": "none"}
    clean = dhd.train((images, labels), **quick)
    dhd.train((scans, labels), window="1000,5095", **quick).save(tmp_path / "m.dhd")
    model = dhd.load(tmp_path / "m.dhd")
    assert same_weights(model, clean)
    assert_same(model.predict(save_folders(tmp_path / "scans", scans[:9], "x" * 9)), clean.predict(images[:9]))
    ours = dhd.adapt(model, scans, source=(scans, labels), steps=2, select=False)
    assert same_weights(ours, dhd.adapt(clean, images, source=(images, labels), steps=2, select=False))
