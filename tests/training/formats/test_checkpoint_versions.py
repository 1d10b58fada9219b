import json
import shutil
from unittest import mock

import numpy as np
import pytest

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
    np.testing.assert_allclose(model.predict(IMAGES[:6]).probabilities, expected["probabilities"], atol=1e-3)
