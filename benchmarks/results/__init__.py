"""Each benchmark's figures, kept with what they were measured on."""

import json
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import torch

FOLDER = Path(__file__).parent


def commit() -> str:
    """The one that is checked out."""
    git = subprocess.run(["git", "rev-parse", "--short", "HEAD"], cwd=FOLDER, capture_output=True, text=True)
    return git.stdout.strip()


def keep(name: str, command: str, figures: dict[str, Any]) -> None:
    """Write `name`.json."""
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{cpu[1] if cpu else platform.machine()}, {torch.get_num_threads()} thread(s), torch {torch.__version__}"
    about = {"command": command, "commit": commit(), "machine": machine}
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in (about | figures).items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def kept(name: str) -> dict[str, Any]:
    """What `keep` wrote."""
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
