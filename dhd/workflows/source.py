"""What `train` and `attach` share: splitting the source, and fitting all that outlives it."""

import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dhd.data import ImageSet, LabelledImages
from dhd.data.labels import MAX_CLASSES
from dhd.data.samples import FittedImages, in_content_order
from dhd.diagnostics.familiar import Signs
from dhd.errors import DhdError
from dhd.model.encoder import Encoder
from dhd.model.looks import looks_of
from dhd.model.memory import Memory, first_of_each_class
from dhd.model.model import Model
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics, SourceProfile
from dhd.training.runtime import Runtime
from dhd.workflows.familiarity import source_domain
from dhd.workflows.source_heads import HeadPlan, fit_source_heads
from dhd_kernels import margin

_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_TO_SPARE_ONE = 0.1, 2000, 5
_CHECK_SHARE = 0.2
_SIZE_SAMPLE = 16
# Of a larger source, this many images say enough for the source head and the class statistics.
_MOST_EMBEDDED, _FEWEST_EMBEDDED_A_CLASS = 10_000, 50
# And this many say where its classes lie, for drift.
_PLACED, _FEWEST_PLACED = 2000, 10


@dataclass(frozen=True)
class Part:
    """Some labelled source images."""

    images: ImageSet
    labels: Tensor

    @classmethod
    def shuffled(cls, data: LabelledImages, classes: list[str]) -> "Part":
        """In a random order that depends on the seed and the content alone."""
        data = in_content_order(data)
        whole = cls(data.images, torch.from_numpy(data.indices(classes)))
        return whole[torch.randperm(len(whole))]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Tensor | slice) -> "Part":
        indices = torch.arange(len(self))[chosen]
        return Part(self.images.subset(indices.tolist()), self.labels[indices])

    def unseen_in(self, other: "Part") -> "Part":
        """Without the images that `other` has too."""
        seen = set(map(other.images.digest, range(len(other))))
        return self[torch.tensor([self.images.digest(index) not in seen for index in range(len(self))])]

    def split(self) -> tuple["Part", "Part"]:
        """The images to train on, and about a tenth of each class to hold out."""
        counts = self.labels.bincount()
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(self))
        # Even a rare class needs enough held-out images to show its recall.
        wanted = torch.maximum(counts * share, (counts * _HELD_OUT_SHARE).clamp(1, 10)).round().long()
        wanted[counts < _FEWEST_TO_SPARE_ONE] = 0
        # An image with a twin would be trained on after all.
        digests = [self.images.digest(index) for index in range(len(self))]
        copies = Counter(digests)
        unique = torch.tensor([copies[digest] == 1 for digest in digests])
        held = torch.zeros(len(self), dtype=torch.bool)
        held[unique] = first_of_each_class(self.labels[unique], wanted)
        return self[~held], self[held]


def check_classes(classes: list[str], origin: str) -> None:
    """Refuse a source that no classifier can be made of."""
    if len(classes) < 2:
        raise DhdError(f"{origin}: has only one class, {classes[0]!r}, and a classifier needs at least two.")
    if len(classes) > MAX_CLASSES:
        raise DhdError(f"{origin}: has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")


def typical_size(images: ImageSet) -> tuple[int, int]:
    """The median height and width of the first few images."""
    shapes = [images.read(index).shape[:2] for index in range(min(len(images), _SIZE_SAMPLE))]
    heights, widths = zip(*shapes, strict=True)
    return statistics.median_high(heights), statistics.median_high(widths)


def complete_model(
    network: Network,
    classes: list[str],
    trained: Part,
    held: Part,
    embeddings: Tensor | None,
    *,
    heads: HeadPlan,
    memory: int,
    augment: tuple[str, ...],
    record: dict[str, Any],
    runtime: Runtime,
) -> Model:
    """Give a finished `network` its source head, memory and statistics. `embeddings` are `trained`'s, if known."""
    encoder, on_embeddings = network.encoder, network.on_embeddings().eval()
    assert isinstance(encoder, Encoder)
    counts = torch.cat([trained.labels, held.labels]).bincount(minlength=len(classes))
    if embeddings is None:
        enough = torch.full_like(counts, max(memory, _FEWEST_EMBEDDED_A_CLASS, _MOST_EMBEDDED // len(classes)))
        trained = trained[first_of_each_class(trained.labels, enough)]
        embeddings = encoder.embed_together(trained.images, cached=encoder.pretrained)
    source_head, scalar_heads = fit_source_heads(
        network, embeddings, trained.labels, heads, trained.images.origin, runtime
    )

    held_embeddings = encoder.embed_together(held.images, cached=encoder.pretrained) if len(held) else embeddings[:0]
    scored, labels = (held_embeddings, held.labels) if len(held) else (embeddings, trained.labels)

    @torch.no_grad()
    def observe(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Points, logits and margins."""
        features = on_embeddings.features(rows.to(runtime.device))
        logits = on_embeddings.classifier(features)
        return rows if encoder.pretrained else features.cpu(), logits.cpu(), margin(logits, source_head(features)).cpu()

    def signs(part: Part, rows: Tensor) -> Signs:
        points, logits, margins = observe(rows)
        return Signs(looks_of(part.images, encoder), points, margins, logits.argmax(1))

    placed = first_of_each_class(trained.labels, torch.full_like(counts, max(_FEWEST_PLACED, _PLACED // len(classes))))
    domain = source_domain(
        len(classes), signs(trained[placed], embeddings[placed]), signs(held, held_embeddings) if len(held) else None
    )
    _, logits, margins = observe(scored)
    profile = SourceProfile.measure(counts / counts.sum(), labels, logits.softmax(1), margins, len(held) > 0, domain)

    checks = _draw(held, held_embeddings, torch.full_like(counts, int(memory * _CHECK_SHARE)), encoder, check=True)
    room = memory - checks.labels.bincount(minlength=len(classes))
    remembered = _draw(trained, embeddings, room, encoder, check=False) + checks
    class_statistics = ClassStatistics.measure(embeddings, trained.labels, len(classes))
    history = [{**record, "images": int(counts.sum()), "memory": memory}]
    parts = source_head, remembered, class_statistics, profile
    return Model(classes, network.eval(), *parts, augment, history, scalar_heads=scalar_heads)


def _draw(part: Part, embeddings: Tensor, counts: Tensor, encoder: Encoder, check: bool) -> Memory:
    chosen = first_of_each_class(part.labels, counts).nonzero()[:, 0]
    return Memory(
        images=FittedImages(part.images, encoder.preprocessing)[chosen],
        labels=part.labels[chosen],
        check=torch.full((len(chosen),), check),
        stage=torch.zeros(len(chosen), dtype=torch.long),
        embeddings=embeddings[chosen] if encoder.pretrained else None,
    )
