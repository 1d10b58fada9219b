import warnings

import pytest
import torch

from dhd_export import ExportError
from tests.test_files import room_for

pytestmark = pytest.mark.slow


@torch.library.custom_op("export_tests::double", mutates_args=())
def double(values: torch.Tensor) -> torch.Tensor:
    return values * 2


double.register_fake(torch.empty_like)


def shifted_when_traced(shift):
    return lambda logits: logits + torch.tensor([shift * torch.jit.is_tracing(), 0, 0])


@pytest.mark.parametrize("format", ["torchscript", "pt2"])
def test_exporting_is_silent(modules, export, tmp_path, capfd, format):
    with warnings.catch_warnings(record=True, action="always") as caught:
        export(modules(), tmp_path, format)
    assert (*capfd.readouterr(), caught) == ("", "", [])


@pytest.mark.parametrize("format", ["onnx", "torchscript", "pt2"])
def test_custom_ops_are_refused_and_no_folder_is_left(modules, export, tmp_path, capfd, format):
    with pytest.raises(ExportError, match=r"model\.\w+ was not written: .*export_tests(::|\.)double"):
        export(modules(in_task=double), tmp_path / "new" / "folder", format)
    assert (list(tmp_path.iterdir()), *capfd.readouterr()) == ([], "", "")


def test_the_difference_is_measured(modules, export, tmp_path):
    # A probability near a third moves by 2/9 of its logit's shift.
    exported = export(modules(in_task=shifted_when_traced(0.0018)), tmp_path, "torchscript")
    assert exported.difference == pytest.approx(0.0004, rel=0.2)


@pytest.mark.parametrize(
    ("tampering", "message"),
    [
        ({"in_task": shifted_when_traced(0.01)}, r"model\.pt was not written: `probabilities` differs"),
        ({"in_task": lambda logits: logits * len(logits)}, "`probabilities` differs"),
        ({"in_task": lambda logits: logits.view(len(logits), 3)}, r"fails on an input of shape \[1, 12"),
        ({"in_task": lambda logits: logits * torch.nan}, "`probabilities` is not finite"),
        ({"in_discriminators": lambda logits: logits[: len(logits)]}, "`target_logits` has shape"),
        ({"in_discriminators": shifted_when_traced(0.01)}, r"discriminators\.pt .* `target_logits` differs"),
    ],
)
def test_a_wrong_export_leaves_the_old_files(modules, export, tmp_path, tampering, message):
    (tmp_path / "model.pt").write_text("old")
    with pytest.raises(ExportError, match=message):
        export(modules(**tampering), tmp_path, "torchscript")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"model.pt": "old"}


def test_bad_arguments(modules, export, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "discriminators.pt").mkdir()
    for out, format, message in [
        (tmp_path, "tflite", "Choose from onnx, torchscript, pt2"),
        (tmp_path / "file", "torchscript", "file cannot be written"),
        (tmp_path, "torchscript", r"discriminators\.pt cannot be written: it is a folder"),
    ]:
        with pytest.raises(ExportError, match=message):
            export(modules(), out, format)
    assert not (tmp_path / "model.pt").exists()


def test_a_failed_write_of_pt2_is_an_error(modules, export, tmp_path):
    with pytest.raises(ExportError, match=r"model\.pt2 was not written: .*too large"), room_for(5000):
        export(modules(), tmp_path / "out", "pt2")
    assert not list(tmp_path.iterdir())
