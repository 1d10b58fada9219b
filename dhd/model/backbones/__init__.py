"""Backbones by name, and the record from which a file rebuilds one."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from torch import nn

from dhd.data.batches.preprocessing import Preprocessing
from dhd.errors import DhdError, did_you_mean
from dhd.model.backbones.fetched import Config, Fetched, check_agreement
from dhd.model.backbones.from_timm import fetch_saved_timm, fetch_timm, rebuild_timm
from dhd.model.backbones.from_transformers import fetch_transformers, rebuild_transformers, timm_place
from dhd.model.backbones.limits import check_settings
from dhd.model.backbones.small import SmallNet
from dhd.model.backbones.undrawn import Undrawn

SMALL = "small"
ATTACHED = "attached"
LARGEST_SMALL_SIDE = 64
DEFAULT_PRETRAINED = "facebook/dinov2-small"


@dataclass(frozen=True)
class Architecture:
    """What a backbone is. `library` is "small", "timm", "torchvision", "transformers" or "attached"."""

    library: str
    name: str
    version: str
    config: Config

    @property
    def has_own_classifier(self) -> bool:
        """Whether it was attached with one, from a library or from the user's code."""
        return "feature_shape" in self.config

    def rebuild(self) -> nn.Module:
        """A backbone of this architecture, with weights still to be loaded. Fetches nothing."""
        check_settings(self.config)
        if self.library == SMALL:
            return SmallNet(**self.config)
        rebuilders = {"timm": rebuild_timm, "transformers": rebuild_transformers}
        with Undrawn():
            return rebuilders[self.library](self.config)


def small_backbone(size: tuple[int, int], standardise: bool) -> tuple[nn.Module, Architecture, Preprocessing]:
    """The small net with fresh weights."""
    preprocessing = Preprocessing(size)
    config = {"shape": list(size), "standardise": standardise}
    architecture = Architecture(SMALL, SMALL, version("dhd-adapt"), config)
    return architecture.rebuild(), architecture, preprocessing


def pretrained_backbone(
    name: str, size: tuple[int, int] | None, patches: bool = False
) -> tuple[nn.Module, Architecture, Preprocessing]:
    """A timm or Hugging Face model by name, id or folder, with its own preprocessing.

    With `patches`, a DINOv2 model's embedding has a summary of its patch tokens too.
    Raises `DhdError` if any weight is missing, or if its features would differ from those of its own library.
    """
    name = name if Path(name).is_dir() else name.removeprefix("timm/")
    is_saved = "/" in name or (Path(name) / "config.json").is_file()
    if not is_saved:
        _check_timm_name(name)
    try:
        library, fetched = _fetch_saved(name, size) if is_saved else ("timm", fetch_timm(name, size))
        check_settings(fetched.config)  # Or the model's file would not open.
        check_agreement(fetched)
    except DhdError:
        raise
    except Exception as error:  # timm and transformers raise many types on files that they cannot use.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        at_size = f" for {size[0]}x{size[1]} images" if size else ""
        raise DhdError(f"{name}: cannot be loaded as a pretrained vision model{at_size} ({cause})") from error
    if patches and library == "transformers" and fetched.config["settings"]["model_type"] == "dinov2":
        fetched.module.patches = fetched.config["conventions"]["patches"] = True  # type: ignore[assignment]
    architecture = Architecture(library, recorded_name(name), version(library), fetched.config)
    return fetched.module.eval(), architecture, fetched.preprocessing


def recorded_name(name: str) -> str:
    """What an `Architecture` calls that backbone. A folder's path is this machine's business, not the file's."""
    return Path(name).resolve().name if Path(name).is_dir() else name.removeprefix("timm/")


def _fetch_saved(name: str, size: tuple[int, int] | None) -> tuple[str, Fetched]:
    if place := timm_place(name):
        return "timm", fetch_saved_timm(place, size)
    return "transformers", fetch_transformers(name, size)


def _check_timm_name(name: str) -> None:
    import timm

    if not timm.is_model(name):
        hint = did_you_mean(name, [SMALL, *timm.list_models()])
        raise DhdError(f"{name}: a backbone is {SMALL!r}, a timm name or a Hugging Face id.{hint}")
