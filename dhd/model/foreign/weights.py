"""A checkpoint's weights, and fitting them to a module. Each of them is used, or is named in a refusal."""

import re
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.foreign.checkpoints import LORA_ADVICE, SAVE_ADVICE, notes_in, open_checkpoint, parts_in
from dhd.model.foreign.layers import changes
from dhd.model.foreign.unpickling import Saved

MODULE_ADVICE = "If the network was changed, build it with --module package:factory."

# DataParallel and torch.compile add these, around the whole model or around any part of it.
_WRAPPERS = ("module", "_orig_mod", "")
_COUNTERS = ("num_batches_tracked", "n_averaged")
# What is saved beside a model and only serves its training, such as the class weights of a loss.
_FOR_TRAINING = re.compile(r"loss|criterion|metric|optimi[sz]er|history|(class|pos)_weight")
# timm's own loader takes this moving average where there is one.
_TIMM_AVERAGE = "state_dict_ema"
_PLACE_IN_A_SEQUENTIAL = re.compile(r"(\.\d+)+$")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Weights:
    """The `tensors` of the file at `path` by name, and the other `notes` that were saved beside them.

    A model that was pickled whole has its `layers` by their tensors' prefix. An `original` gives the right answers.
    """

    path: StrPath
    tensors: dict[str, Tensor]
    notes: dict[str, Any]
    layers: dict[str, Saved] = field(default_factory=dict)
    original: nn.Module | None = None
    moved: str = ""

    @classmethod
    def read(cls, path: StrPath, key: str | None = None) -> "Weights":
        """From safetensors, `torch.save` or TorchScript. With a `key`, only what is under it."""
        saved, script = open_checkpoint(path)
        try:
            found, notes = list(parts_in(saved, set())), notes_in(saved)
        except (LookupError, TypeError, AttributeError, SyntaxError, RecursionError) as error:
            raise DhdError(f"{path}: its contents cannot be followed ({error!r}). {SAVE_ADVICE}") from error
        parts = {_plain(name) if isinstance(part, Tensor) else _start(name): part for name, part in found}
        if key is None and any(name.startswith(f"{_TIMM_AVERAGE}.") for name in parts):
            warnings.warn(f"{path}: its {_TIMM_AVERAGE} is used, as in timm. --weights-key chooses.", stacklevel=1)
            key = _TIMM_AVERAGE
        start = _start(key or "")
        tensors = {name: part for name, part in parts.items() if name.startswith(start) and isinstance(part, Tensor)}
        layers = {name: part for name, part in parts.items() if name.startswith(start) and isinstance(part, Saved)}
        if not tensors:
            known = f"It has {_some(sorted({name.partition('.')[0] for name in parts}))}." if key else SAVE_ADVICE
            raise DhdError(f"{path}: has no weights {f'under {key!r}' if key else 'by name'}. {known}")
        return cls(path, tensors, notes, layers, None if key else script)

    def whole(self, module: nn.Module) -> Saved | None:
        """The pickled model that stands for `module`, if there is one."""
        return self.layers.get(self._prefix(module))

    def meant_for(self, module: nn.Module) -> dict[str, Tensor]:
        """The tensors that have a name in `module`, by that name."""
        given = self.under_prefix_of(module)
        return {name: given[_plain(name)] for name in module.state_dict() if _plain(name) in given}

    def under_prefix_of(self, module: nn.Module) -> dict[str, Tensor]:
        """All the tensors in that part of the file which holds `module`, by their names within it."""
        return self._under(self._prefix(module))

    def with_head_named_as_in(self, module: nn.Module) -> "Weights":
        """A dropout before a library's last layer changes its name, and mmpretrain keeps it beside the rest."""
        own, prefix, stored = set(map(_plain, module.state_dict())), self._prefix(module), self.under_prefix_of(module)
        beside = f"{prefix.removesuffix('backbone.')}head.fc"
        extra, missing = (
            {prefix + name.rpartition(".")[0] for name in names if not name.endswith(_COUNTERS)}
            for names in (stored.keys() - own, own - stored.keys())
        )
        if len(missing) != 1 or len(extra) > 1 or self.whole(module) is not None:
            return self
        theirs, ours = min(extra, default=beside), missing.pop()
        if extra and _PLACE_IN_A_SEQUENTIAL.sub("", theirs) != _PLACE_IN_A_SEQUENTIAL.sub("", ours):
            return self
        moved = {f"{theirs}.{part}": f"{ours}.{part}" for part in ("weight", "bias")}
        tensors = {moved.get(name, name): value for name, value in self.tensors.items()}
        told = f"{theirs.removeprefix(prefix)} is read as {ours.removeprefix(prefix)}" if extra else ""
        return replace(self, tensors=tensors, moved=told)

    def misfit(self, module: nn.Module) -> str:
        """In words, the weights that are missing, left over or of another shape. Empty if there are none."""
        own, given = module.state_dict(keep_vars=True), self.meant_for(module)
        # safetensors keeps one name of a weight that has two.
        plain, filled = set(map(_plain, own)), {id(own[name]) for name in given}
        faults = {
            "it lacks": [name for name in own if id(own[name]) not in filled and not name.endswith(_COUNTERS)],
            "the model has no place for": [
                name for name in self.under_prefix_of(module) if name not in plain and not name.endswith(_COUNTERS)
            ],
            "it has another shape for": [
                f"{name} ({list(value.shape)}, not {list(own[name].shape)})"
                for name, value in given.items()
                if value.shape != own[name].shape
            ],
        }
        return "; ".join(f"{fault} {_some(names)}" for fault, names in faults.items() if names)

    def load_into(self, module: nn.Module, what: str) -> None:
        """Give `module`, which the user knows as `what`, these weights, or refuse them."""
        if misfit := self.misfit(module):
            if any("lora_" in name for name in self.tensors):
                raise DhdError(f"{self.path}: {LORA_ADVICE}")
            raise DhdError(f"{self.path}: does not fit {what}: {misfit}. {MODULE_ADVICE}")
        if (whole := self.whole(module)) is not None and (change := next(changes(whole, module), None)):
            raise DhdError(f"{self.path}: is not {what}: its {change.name or 'model'} {change.how}. {MODULE_ADVICE}")
        self.check_nothing_beside(module)
        if self.moved:
            warnings.warn(
                f"{self.path}: {self.moved}. If more than a dropout came before that layer, use --module.", stacklevel=1
            )
        module.load_state_dict(self.meant_for(module), strict=False)

    def check_nothing_beside(self, module: nn.Module) -> None:
        """Refuse another set of weights, or a part of the model that lies outside `module`."""
        prefixes = self._prefixes(set(map(_plain, module.state_dict())))
        prefix, used = prefixes[0], self._under(prefixes[0])
        beside = {name: value for name, value in self.tensors.items() if not name.startswith(prefix)}
        for other in prefixes[1:]:
            if not all(value.equal(used[name]) for name, value in self._under(other).items() if name in used):
                keys = [_key_of(one, set(prefixes) - {one}) for one in prefixes]
                raise DhdError(f"{self.path}: holds several models. Choose with --weights-key: {' or '.join(keys)}.")
            beside = {name: value for name, value in beside.items() if name.removeprefix(other) not in used}
        unused = [name for name in beside if not (name.endswith(_COUNTERS) or _FOR_TRAINING.search(name))]
        around = {
            start: layer.kind for start, layer in self.layers.items() if prefix.startswith(start) and start != prefix
        }
        if unused or around:
            raise DhdError(
                f"{self.path}: the model has no place for {_some(unused) or f'the {min(around.values())} around it'}. "
                f"Build the whole of it with --module package:factory. Or leave that out with --weights-key "
                f"{_key_of(prefix, [*unused, *around])}, and if it normalises the images, "
                "give its --mean and --std."
            )

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}

    def _prefix(self, module: nn.Module) -> str:
        return self._prefixes(set(map(_plain, module.state_dict())))[0]

    def _prefixes(self, names: Collection[str]) -> list[str]:
        """Under which the file has the most of those `names`, such as the attribute that holds a model in Lightning."""
        counts = {"": 0}
        for stored in self.tensors:
            for start in (0, *(dot.end() for dot in re.finditer(r"\.", stored))):
                if stored[start:] in names:
                    counts[stored[:start]] = counts.get(stored[:start], 0) + 1
        most = max(counts.values())
        return [prefix for prefix, count in counts.items() if count == most]


def _key_of(prefix: str, others: Iterable[str]) -> str:
    """The shortest key that holds `prefix`, and none of the `others`."""
    starts, names = (prefix[: dot.end()] for dot in re.finditer(r"\.", prefix)), list(others)
    return next((start for start in starts if not any(name.startswith(start) for name in names)), prefix)[:-1]


def _start(name: str) -> str:
    """What the names of the tensors under `name` begin with."""
    return f"{_plain(name)}.".lstrip(".")


def _plain(name: object) -> str:
    return ".".join(part for part in str(name).split(".") if part not in _WRAPPERS)


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
