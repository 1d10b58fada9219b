import numpy as np
import pytest

import dhd
from tests.sources import png


def column(cells):
    """As Ray Data holds cells that are no numbers."""
    return np.fromiter(cells, object)


@pytest.mark.parametrize("form", ["bytes", "records", "arrays", "paths"])
def test_each_form_gives_the_models_rows_and_a_broken_image_an_error(model, printed, tmp_path, form):
    images = printed[0][:5]
    files = [*map(png, images), b"broken"]
    for index, content in enumerate(files):
        (tmp_path / f"{index}.png").write_bytes(content)
    cells = {
        "bytes": files,
        "records": [{"bytes": content, "path": "elsewhere.png"} for content in files],
        "arrays": [*images, None],
        "paths": [str(tmp_path / f"{index}.png") for index in range(6)],
    }[form]
    made = dhd.BatchPredictor(model, "photo", probabilities=True)({"id": np.arange(6), "photo": column(cells)})
    right, shares = model.predict(images), [f"p_{name}" for name in model.classes]
    assert list(made) == ["id", *["photo"] * (form == "paths"), "label", "confidence", "drift", "error", *shares]
    assert made["label"].tolist() == [*right.labels, ""]
    assert list(map(bool, made["error"])) == np.isnan(made["confidence"]).tolist() == [False] * 5 + [True]
    np.testing.assert_allclose(np.stack([made[name][:5] for name in shares], 1), right.probabilities, atol=1e-6)


def test_paths_stay_though_the_first_is_null(model, printed, tmp_path):
    (tmp_path / "a.png").write_bytes(png(printed[0][0]))
    made = dhd.BatchPredictor(model)({"image": column(paths := [None, str(tmp_path / "a.png")])})
    assert (made["image"].tolist(), list(map(bool, made["error"]))) == (paths, [True, False])


def test_a_column_of_the_users_is_never_overwritten(model, printed):
    batch = {"image": printed[0][:3], "label": printed[1][:3]}
    with pytest.raises(dhd.DhdError, match="'label' already"):
        dhd.BatchPredictor(model)(batch)
    made = dhd.BatchPredictor(model, prefix="my_")(batch)
    assert (made["label"] is batch["label"], made["my_label"].tolist()) == (True, model.predict(batch["image"]).labels)
    with pytest.raises(dhd.DhdError, match="no column 'bytes', but image, label"):
        dhd.BatchPredictor(model, "bytes")(batch)
