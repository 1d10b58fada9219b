"""Run exports in a process that cannot import our packages: python bare.py OUT.npz FILE IMAGES.npz [FILE IMAGES.npz]...

Each batch in IMAGES goes through the task model FILE and the discriminators beside it. OUT gets the outputs, joined
over the batches, as `<position of FILE>.<position of the output>`.
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch


def load(path: Path) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
    """A file of any of the three formats as a function."""
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})
    module = torch.jit.load(path) if path.suffix == ".pt" else torch.export.load(path).module()
    return lambda batch: [output.numpy() for output in module(torch.from_numpy(batch))]


@torch.no_grad()
def main(out: str, *pairs: str) -> None:
    results = {}
    for index, (file, images) in enumerate(zip(map(Path, pairs[::2]), pairs[1::2], strict=True)):
        task, discriminators = load(file), load(file.with_stem("discriminators"))
        rows = [(*outputs, *discriminators(outputs[1])) for outputs in map(task, np.load(images).values())]
        results |= {f"{index}.{place}": np.concatenate(parts) for place, parts in enumerate(zip(*rows, strict=True))}
    np.savez(out, **results)


if __name__ == "__main__":
    sys.modules.update(dhd=None, dhd_export=None, dhd_kernels=None, timm=None, transformers=None, torchvision=None)
    main(*sys.argv[1:])
