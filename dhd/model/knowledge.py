"""All that a model knows of its source, once that is gone."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from dhd.drift.domains import KnownDomains
from dhd.errors import DhdError
from dhd.model.embedder import Embedder, Prepared
from dhd.model.encoder import Encoder
from dhd.model.memory import Memory
from dhd.model.profile import ClassStatistics, SourceProfile


@dataclass
class SourceKnowledge:
    """Any part may be missing: a head is then None, and the others have no image behind them."""

    memory: Memory
    statistics: ClassStatistics
    profile: SourceProfile
    source_head: nn.Module | None = None
    scalar_heads: nn.ModuleDict = field(default_factory=nn.ModuleDict)

    @classmethod
    def unseen(cls, encoder: Encoder, classes: int) -> "SourceKnowledge":
        """That of a model that has seen no source image yet."""
        width, nothing = encoder.measure_width(), torch.zeros(0, dtype=torch.long)
        images = torch.zeros(0, *encoder.preprocessing.shape, 3, dtype=torch.uint8)
        memory = Memory(images, nothing, nothing.bool(), nothing.clone(), torch.zeros(0, width))
        profile = SourceProfile.unmeasured(classes, KnownDomains.none(classes, width))
        return cls(memory, ClassStatistics.unknown(classes, width), profile)

    def need(self, part: str, user: str) -> None:
        """Refuse `user` unless there is that `part`: "replay" for images to train on, or a kind of source head."""
        if part == "replay":
            if not len(self.memory.replayed):
                advice = "Give it a source, or use the default."
                raise DhdError(f"{user} replays source images, and this model holds none. {advice}")
        elif self.source_head is None:
            raise DhdError(f"{user} needs a source head, and this model has seen no source. Attach it with --source.")
        elif part != "margin" and part not in self.scalar_heads:
            advice = f"Train it with --source-heads margin,{part}."
            raise DhdError(f"{user} needs a {part} source head, and this model has none. {advice}")

    def ready_for(self, embedder: Embedder, backbone_moves: bool) -> None:
        """Before a run, drop the memory's embeddings if the `backbone_moves`, and else add any that it lacks."""
        if backbone_moves:
            self.memory = replace(self.memory, embeddings=None)
        elif self.memory:
            self.memory = replace(self.memory, embeddings=embedder.embed(self.memory))

    def examples(
        self, embedder: Embedder, stand_in: tuple[Prepared, Tensor] | None = None
    ) -> tuple[Tensor, Tensor] | None:
        """The memory's embeddings and labels, or without one those of a target and its predicted classes."""
        if replayed := self.memory.replayed:
            return embedder.embed(replayed), replayed.labels
        return stand_in and (stand_in[0].embeddings(), stand_in[1])

    def follow(self, embedder: Embedder, stand_in: tuple[Prepared, Tensor] | None = None) -> None:
        """After the backbone has moved, measure the class statistics again on the `examples`."""
        if self.statistics.known and (examples := self.examples(embedder, stand_in)):
            self.statistics = self.statistics.measured_again(*examples)
