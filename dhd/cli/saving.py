"""The files of a command that writes a model: the model, and its checkpoint until the model is whole."""

from pathlib import Path

import dhd


def checkpoint_of(out: Path) -> Path:
    """Where the run that writes `out` keeps its progress."""
    return out.with_name(f"{out.name}.checkpoint")


def save_result(model: "dhd.Model", out: Path) -> bool:
    """Save `model` and drop the checkpoint. Returns False, having done nothing, in all processes but the first."""
    from dhd import processes

    if processes.rank() != 0:
        return False
    model.save(out)
    checkpoint_of(out).unlink(missing_ok=True)
    return True
