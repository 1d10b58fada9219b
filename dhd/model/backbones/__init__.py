"""Backbones by name, and the record from which a file rebuilds one."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from torch import nn

from dhd.data.preprocessing import Preprocessing
from dhd.errors import DhdError, did_you_mean
from dhd.model.backbones import pretrained
from dhd.model.backbones.limits import check_settings
from dhd.model.backbones.small import SmallNet

SMALL = "small"
ATTACHED = "attached"
LARGEST_SMALL_SIDE = 64
DEFAULT_PRETRAINED = "facebook/dinov2-small"


@dataclass(frozen=True)
class Architecture:
    """What a backbone is. `library` is "small", "timm", "transformers" or "attached"."""

    library: str
    name: str
    version: str
    config: pretrained.Config

    def rebuild(self) -> nn.Module:
        """A backbone of this architecture, with weights still to be loaded. Fetches nothing."""
        check_settings(self.config)
        if self.library == SMALL:
            return SmallNet(**self.config)
        rebuilders = {"timm": pretrained.rebuild_timm, "transformers": pretrained.rebuild_transformers}
        return rebuilders[self.library](self.config)


def small_backbone(size: tuple[int, int], standardise: bool) -> tuple[nn.Module, Architecture, Preprocessing]:
    """The small net with fresh weights."""
    preprocessing = Preprocessing(size)
    config = {"shape": list(size), "standardise": standardise}
    architecture = Architecture(SMALL, SMALL, version("dhd-adapt"), config)
    return architecture.rebuild(), architecture, preprocessing


def pretrained_backbone(name: str, size: tuple[int, int] | None) -> tuple[nn.Module, Architecture, Preprocessing]:
    """A timm model by name, or a Hugging Face model by id or folder, with its own preprocessing."""
    name = name.removeprefix("timm/")
    if "/" in name or (Path(name) / "config.json").is_file():
        library, fetch = "transformers", pretrained.fetch_transformers
    else:
        library, fetch = "timm", pretrained.fetch_timm
        _check_timm_name(name)
    try:
        module, config, preprocessing = fetch(name, size)
        check_settings(config)  # Or the model's file would not open.
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise DhdError(f"{name}: cannot be loaded as a pretrained vision model ({cause})") from error
    # A folder's path is this machine's business, not the file's.
    shown = Path(name).resolve().name if Path(name).is_dir() else name
    return module.eval(), Architecture(library, shown, version(library), config), preprocessing


def _check_timm_name(name: str) -> None:
    import timm

    if not timm.is_model(name):
        hint = did_you_mean(name, [SMALL, *timm.list_models()])
        raise DhdError(f"{name}: a backbone is {SMALL!r}, a timm name or a Hugging Face id.{hint}")
