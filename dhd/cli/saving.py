"""The files of a command that writes a model: the model, and its checkpoint until the model is whole."""

from pathlib import Path

import dhd


def checkpoint_of(out: Path) -> Path:
    """Where the run that writes `out` keeps its progress."""
    return out.parent / f"{out.name}.checkpoint"


def start_of(out: Path) -> Path:
    """Where a stream that writes over its own model keeps that model, for as long as it has a checkpoint."""
    return out.parent / f"{out.name}.checkpoint-start"


def save_result(model: "dhd.Model", out: Path, *, finished: bool = True) -> bool:
    """Save `model`, and drop a `finished` run's checkpoint. All processes but the first do nothing and return False."""
    from dhd import processes

    if processes.rank() != 0:
        return False
    model.save(out)
    return finish(out) if finished else True


def finish(out: Path) -> bool:
    """Drop the checkpoint of a run whose model is whole. All processes but the first do nothing and return False."""
    from dhd import processes

    if processes.rank() == 0:
        checkpoint_of(out).unlink(missing_ok=True)
    return processes.rank() == 0
