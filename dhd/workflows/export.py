"""Export a model for serving."""

from importlib.metadata import version
from pathlib import Path

import torch

import dhd_export
from dhd.data.preprocessing import as_pair
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable
from dhd.model.graphs import DiscriminatorGraph, TaskGraph
from dhd.model.model import Model
from dhd.model.onnx_model import export_errors


def export(model: Model, out: StrPath, *, format: str = "onnx") -> dhd_export.Exported:
    """Write the task model and the discriminators into the folder `out`: "onnx", "torchscript" or "pt2".

    Both files are checked against torch before they take their names. The result has their paths as
    `files`, and the largest difference in probability that the check found as `difference`.
    """
    if not isinstance(model, Model):
        raise DhdError(f"export takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
    check_writable(out, folder=True)
    model = model.copy_to(torch.device("cpu"))
    discriminators = DiscriminatorGraph(model).eval()
    with export_errors():
        return dhd_export.export(
            TaskGraph(model).eval(),
            discriminators,
            Path(out),
            format=format,
            classes=model.classes,
            size=as_pair(model.preprocessing.size),
            discriminator_outputs=discriminators.outputs,
            metadata={"dhd_version": version("dhd-adapt")},
        )
