import numpy as np
import pytest
from PIL import Image

from dhd.data import open_column
from dhd.errors import DhdError


def test_a_column_is_read_by_the_images_names(tmp_path):
    for name in "a.png", "b.png", "c.png":
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    (tmp_path / "metadata.csv").write_text("file_name,Site Name,camera\nb.png,north,1.0\na.png,,2.0\n")
    assert open_column(tmp_path / "metadata.csv", "site_name") == {"b.png": "north", "a.png": ""}
    assert open_column(tmp_path, "camera") == {"a.png": "2", "b.png": "1", "c.png": ""}
    with pytest.raises(DhdError, match=r"metadata\.csv: no column is named day.*'Site Name'"):
        open_column(tmp_path, "day")


def test_an_entry_of_an_npz_is_a_column(tmp_path):
    images = np.zeros((2, 8, 8), np.uint8)
    np.savez(tmp_path / "set.npz", images=images, site=["north", "south"])
    assert open_column(tmp_path / "set.npz", "site") == {"0": "north", "1": "south"}
    with pytest.raises(DhdError, match="the array: no column is named site"):
        open_column(images, "site")
