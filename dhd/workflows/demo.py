"""The whole job on data that needs no download."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dhd.data.demo_digits import handwritten_digits, printed_digits
from dhd.files import check_writable
from dhd.judging.verdict import Verdict
from dhd.model.onnx_model import OnnxModel
from dhd.report.pages.demo_picture import draw_demo
from dhd.workflows.adapt import adapt
from dhd.workflows.export import export
from dhd.workflows.train import train

_PRINTED, _EPOCHS, _STEPS = 2000, 8, 300


@dataclass(frozen=True)
class DemoResult:
    """Accuracy on the handwritten digits before adapting, after it, and from ONNX Runtime."""

    accuracy_before: float
    accuracy_after: float
    accuracy_onnx: float
    verdict: Verdict
    files: list[Path]


def demo(out: Path, *, seed: int = 0, device: str = "auto", precision: str = "auto") -> DemoResult:
    """Train on printed digits, adapt to handwritten ones without their labels, and export into `out`."""
    check_writable(out, folder=True)
    printed, (handwritten, truth) = printed_digits(_PRINTED, abs(seed)), handwritten_digits()
    model = train(
        printed,
        backbone="small",
        epochs=_EPOCHS,
        augment="affine,colour,erase",
        seed=seed,
        device=device,
        precision=precision,
    )
    adapted = adapt(model, handwritten, steps=_STEPS, seed=seed, device=device, precision=precision)
    exported = export(adapted, out)
    served = OnnxModel(exported.files[0], "cpu").evaluate((handwritten, truth), device="cpu")
    before, after = (np.array(one.predict(handwritten, device=device).labels, int) for one in (model, adapted))
    files = [out / name for name in ("source.dhd", "adapted.dhd", "demo.png")]
    model.save(files[0])
    adapted.save(files[1])
    draw_demo(files[2], printed[0], handwritten, truth, before, after)
    right_before, right_after = (float(np.mean(digits == truth)) for digits in (before, after))
    assert adapted.verdict is not None
    return DemoResult(
        right_before, right_after, served.accuracy, adapted.verdict, [*files, *exported.files, exported.card]
    )
