import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "libtorch"


@pytest.mark.skipif(sys.platform != "linux", reason="the example's Makefile is for Linux")
def test_the_cpp_example_gives_torchs_answer(exports, modules, tmp_path):
    program, photo = tmp_path / "classify", tmp_path / "photo.ppm"
    subprocess.run(["make", "-s", "-C", EXAMPLE, f"OUT={program}", f"PYTHON={sys.executable}"], check=True)
    image = np.random.default_rng(0).integers(0, 256, (21, 34, 3), dtype=np.uint8)
    Image.fromarray(image).save(photo)
    command = [program, exports["torchscript"].files[0], photo]
    with torch.no_grad():
        probabilities, _, drift = modules()[0](torch.tensor(image)[None])
    assert json.loads(subprocess.check_output(command)) == {
        "classes": ["cat", "dog", "猫"],
        "index": int(probabilities.argmax()),
        "confidence": pytest.approx(float(probabilities.max()), abs=1e-5),
        "drift": pytest.approx(float(drift), abs=1e-5),
    }

    photo.write_bytes(photo.read_bytes()[:-1])
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, refused.stderr) == (2, f"{photo} is cut off\n")
