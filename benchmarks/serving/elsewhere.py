"""A `model.onnx` in other runtimes, with none of our code: python elsewhere.py RUNTIME FILE IMAGES.npz OUT.npz"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Served = Callable[[np.ndarray], dict[str, np.ndarray]]


def onnxruntime(file: Path) -> tuple[str, Served]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return onnxruntime.__version__, lambda batch: dict(zip(names, session.run(None, {"images": batch}), strict=True))


def import_openvino() -> Any:
    """The runtime alone. Importing its converter, as `import openvino` tries to, reports to Intel."""
    sys.modules.update({"openvino.tools.ovc": None, "openvino_telemetry": None})
    import openvino

    return openvino


def openvino(file: Path, exact: bool = True) -> tuple[str, Served]:
    library = import_openvino()
    settings = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
    settings |= {"INFERENCE_PRECISION_HINT": "f32"} if exact else {}
    model = library.Core().compile_model(file, "CPU", settings)
    return library.__version__.partition("-")[0], lambda batch: {
        port.any_name: value for port, value in model(batch).items()
    }


def opencv(file: Path) -> tuple[str, Served]:
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(str(file))
    names = net.getUnconnectedOutLayersNames()

    def run(batch: np.ndarray) -> dict[str, np.ndarray]:
        net.setInput(batch)
        return dict(zip(names, net.forward(names), strict=True))

    return cv2.__version__, run


def outputs(served: Served, images: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Each output, with a row an image."""
    rows = [served(image[None]) for image in images]
    return {name: np.stack([row[name].flatten() for row in rows]) for name in rows[0]}


if __name__ == "__main__":
    runtime, file, images, out = sys.argv[1:]
    version, served = {"onnxruntime": onnxruntime, "openvino": openvino, "opencv": opencv}[runtime](Path(file))
    np.savez(out, version=version, **outputs(served, list(np.load(images).values())))
