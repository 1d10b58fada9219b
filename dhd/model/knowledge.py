"""All that a model knows of its source, once that is gone."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from torch import Tensor, nn

from dhd.errors import DhdError
from dhd.model.embedder import Embedder, Prepared
from dhd.model.memory import Memory
from dhd.model.profile import ClassStatistics, SourceProfile

Value = TypeVar("Value")


@dataclass
class SourceKnowledge:
    """Any part may be missing. `need` and a model's attribute of the part's name refuse one that is."""

    memory: Memory | None = None
    statistics: ClassStatistics | None = None
    profile: SourceProfile | None = None
    source_head: nn.Module | None = None
    scalar_heads: nn.ModuleDict = field(default_factory=nn.ModuleDict)

    def need(self, part: str, user: str) -> None:
        """Refuse `user` unless there is that `part`: "replay" for images to train on, or a kind of source head."""
        if part == "replay":
            if self.memory is None or not len(self.memory.replayed):
                advice = "Give it a source, or use the default."
                raise DhdError(f"{user} replays source images, and this model holds none. {advice}")
        elif self.source_head is None:
            raise DhdError(f"{user} needs a source head, and this model has seen no source. Attach it with --source.")
        elif part != "margin" and part not in self.scalar_heads:
            advice = f"Train it with --source-heads margin,{part}."
            raise DhdError(f"{user} needs a {part} source head, and this model has none. {advice}")

    def ready_for(self, embedder: Embedder, backbone_moves: bool) -> None:
        """Before a run, drop the memory's embeddings if the `backbone_moves`, and else add any that it lacks."""
        if self.memory is not None and backbone_moves:
            self.memory = replace(self.memory, embeddings=None)
        elif self.memory:
            self.memory = replace(self.memory, embeddings=embedder.embed(self.memory))

    def examples(
        self, embedder: Embedder, stand_in: tuple[Prepared, Tensor] | None = None
    ) -> tuple[Tensor, Tensor] | None:
        """The memory's embeddings and labels, or without one those of a target and its predicted classes."""
        if self.memory and (replayed := self.memory.replayed):
            return embedder.embed(replayed), replayed.labels
        return stand_in and (stand_in[0].embeddings(), stand_in[1])

    def follow(self, embedder: Embedder, stand_in: tuple[Prepared, Tensor] | None = None) -> None:
        """After the backbone has moved, measure the class statistics again on the `examples`."""
        if self.statistics and self.statistics.known and (examples := self.examples(embedder, stand_in)):
            self.statistics = self.statistics.measured_again(*examples)


class Known(Generic[Value]):
    """An attribute of a model that is the part of its `source` with the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Value:
        if model is None:
            return None  # type: ignore[return-value]  # A dataclass asks so for the default.
        if (part := getattr(model.source, self._name)) is None:
            raise DhdError(f"This takes the source's {self._name.removeprefix('source_')}, which the model lacks.")
        return part

    def __set__(self, model: Any, part: Value | None) -> None:
        if part is not None:
            setattr(model.source, self._name, part)
