import json
import shutil
from unittest import mock

import numpy as np
import pytest
import torch

import dhd
from dhd.training.trainer import Trainer
from tests.training.formats.write import FOLDER, IMAGES, RUNS, STEPS, STEPS_KEPT


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.checkpoint")), ids=lambda path: path.stem)
def test_a_checkpoint_of_any_version_goes_on_to_the_unbroken_result(path, tmp_path):
    verb = path.stem.split("-")[2]
    expected = json.loads(path.with_suffix(".json").read_text())
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
        model = RUNS[verb](shutil.copy(path, tmp_path), expected["settings"])
    first_trainer = step.call_args_list[0].args[0]
    assert sum(call.args[0] is first_trainer for call in step.call_args_list) == STEPS - STEPS_KEPT
    if verb == "stream" and expected["settings"]["vote"] and int(path.stem.split("-")[1]) < 3:
        return  # Its teacher is another now, and the next test shows what it goes on from.
    np.testing.assert_allclose(model.predict(IMAGES[:6]).probabilities, expected["probabilities"], atol=1e-3)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*-stream.checkpoint")), ids=lambda path: path.stem)
def test_a_stream_of_any_version_goes_on_from_its_weights(path, tmp_path):
    settings = json.loads(path.with_suffix(".json").read_text())["settings"]
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=EOFError) as step, pytest.raises(EOFError):
        RUNS["stream"](shutil.copy(path, tmp_path), settings)
    stored = torch.load(path)["state"]["trainer"]["method"]["state"]
    weights = dict(step.call_args.args[0]._method.named_parameters())
    assert weights
    torch.testing.assert_close(weights, {name: stored[name] for name in weights}, atol=0, rtol=0)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*-adapt.checkpoint")), ids=lambda path: path.stem)
@pytest.mark.parametrize(
    "added", [{"learn_from": (IMAGES[:3], [0, 1, 2])}, {"shares": "equal"}], ids=["labels", "shares"]
)
def test_what_a_stopped_run_of_any_version_lacked_is_refused(path, added, tmp_path):
    settings = json.loads(path.with_suffix(".json").read_text())["settings"]
    with pytest.raises(dhd.DhdError, match=r"differs in (labels|shares)\. Repeat"):
        RUNS["adapt"](shutil.copy(path, tmp_path), settings, **added)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("version-[12]-adapt.checkpoint")), ids=lambda path: path.stem)
def test_an_older_run_goes_on_though_the_opinion_weighs_otherwise(path, tmp_path):
    settings = json.loads(path.with_suffix(".json").read_text())["settings"] | {"vote": 0.3}
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
        RUNS["adapt"](shutil.copy(path, tmp_path), settings)
    assert step.call_count == STEPS - STEPS_KEPT
