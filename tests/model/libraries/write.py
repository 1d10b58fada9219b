"""Write tiny models under the transformers and timm that are installed: python -m tests.model.libraries.write FOLDER"""

import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import timm
import torch

import dhd
from tests.saved_models import CLASSES, save_classifier

IMAGES = (np.arange(3 * 32 * 32 * 3).reshape(3, 32, 32, 3) ** 2 % 251 // [[[[1]]], [[[2]]], [[[5]]]]).astype(np.uint8)


def from_transformers(folder):
    save_classifier("dinov2", folder)
    return dhd.attach(folder)


def from_timm(folder):
    net = timm.create_model("test_convnext", num_classes=3)
    # Three values, so that the file adds little to the repository.
    state = {name: torch.randint_like(value, -1, 2) / 4 for name, value in net.state_dict().items()}
    torch.save(state, folder / "w.pt")
    return dhd.attach("test_convnext", weights=folder / "w.pt", classes=CLASSES, size=32)


def main(out):
    """Beside each file go its probabilities."""
    for library, build in ("transformers", from_transformers), ("timm", from_timm):
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as parent:
            (folder := Path(parent, "tiny")).mkdir()
            model, path = build(folder), out / f"{library}-{version(library)}.dhd"
        model.save(path)
        path.with_suffix(".json").write_text(json.dumps(model.predict(IMAGES).probabilities.tolist()) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
