"""A classifier together with all that it needs to adapt after its source is gone."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from dhd.data import Data, ImageSet, open_images
from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.batches.samples import content_order
from dhd.data.images.conversion import Conversion
from dhd.data.images.decoding import least_side
from dhd.data.images.marks import pack
from dhd.devices import exact_float32, resolve_device
from dhd.drift.domains import Signs
from dhd.drift.looks import Clues
from dhd.drift.tally import FEWEST_IMAGES, measure_domain
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.calibration import Calibration, Decision
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.file.container import FORMAT_VERSION
from dhd.model.file.contents import Contents
from dhd.model.file.sparing import spare_input
from dhd.model.heads import ScalarHead
from dhd.model.knowledge import SourceKnowledge
from dhd.model.network import Network
from dhd.model.portable import portable
from dhd.model.predictions import Answers, Classifier
from dhd.model.provenance import stamp
from dhd.model.trial import trial_outputs
from dhd.precision import AUTO, FP32
from dhd.scores.distillation import Distillation
from dhd.scores.outputs import Outputs

if TYPE_CHECKING:
    from dhd.judging.verdict import Verdict

_MOST_ACCEPTED = 3000


@dataclass(eq=False, repr=False)
class Model(Classifier):
    """What `train`, `attach`, `adapt`, `distil` and `load` return. Nothing changes a model's weights in place.

    Attributes:
        classes: The class names, in the order of the probabilities.
        history: One record for each `train`, `attach`, `distil`, `adapt`, stream, `accept` and `calibrate` so far.
        verdict: What `adapt` found, on the model that it has just returned, and None on any other.
        distillation: The same for `distil`.

    The other attributes are internal.
    """

    classes: list[str]
    network: Network
    source: SourceKnowledge
    augment: tuple[str, ...] = ()
    history: list[dict[str, Any]] = field(default_factory=list)
    target_head: nn.Module | None = None
    gamma: float = 0.0
    # An ensemble's other learners. Those that share `network`'s frozen backbone take its embeddings.
    peers: nn.ModuleList = field(default_factory=nn.ModuleList)
    calibration: Calibration | None = None
    # The marks of the images whose labels have taught it, of the source and of any target.
    learnt_from: list[str] = field(default_factory=list)
    # A file from before `--precision auto` and an attached classifier keep their answers: for them that means float32.
    predicts_exactly: bool = False
    verdict: "Verdict | None" = field(default=None, init=False)
    distillation: Distillation | None = field(default=None, init=False)

    @classmethod
    def fresh(cls, classes: list[str], network: Network, augment: tuple[str, ...]) -> "Model":
        """A finished `network` that knows nothing of its source yet."""
        assert isinstance(network.encoder, Encoder)
        return cls(classes, network, SourceKnowledge.unseen(network.encoder, len(classes)), augment)

    def __repr__(self) -> str:
        return f"<dhd.Model: {self.encoder.architecture.name}, {len(self.classes)} classes>"

    @property
    def id(self) -> str:
        """Twelve hex digits that follow from its content, and that its file, its exports and its children carry."""
        return self._contents().id()

    @property
    def encoder(self) -> Encoder:
        """The backbone with its preprocessing."""
        assert isinstance(self.network.encoder, Encoder)
        return self.network.encoder

    @property
    def preprocessing(self) -> Preprocessing:
        """How an image becomes the network's input."""
        return self.encoder.preprocessing

    @property
    def conversion(self) -> Conversion:
        """How 16-bit and transparent images become 8-bit RGB."""
        return self.preprocessing.conversion

    @property
    def drift_reference(self) -> dict[str, Any]:
        """The familiar domains, if any. `images` is how many the least well measured one was calibrated on."""
        profile = self.source.profile
        images = round(float(profile.calibration_images.min())) if profile.domains else None
        return {"images": images, "domains": profile.for_the_alarm()}

    @property
    def features(self) -> int:
        """The width of what the classifier and the heads see."""
        # Without a source head the neck is an adapter, which keeps the embeddings' width.
        head = self.source.source_head
        return (self.source.statistics.mean if head is None else next(head.parameters())).shape[1]

    @property
    def modules(self) -> nn.ModuleDict:
        """Everything that has weights."""
        heads = {"source_head": self.source.source_head, "target_head": self.target_head}
        parts = {"network": self.network, **heads, "scalar_heads": self.source.scalar_heads, "peers": self.peers}
        return nn.ModuleDict({name: part for name, part in parts.items() if part is not None})

    def copy_to(self, device: torch.device) -> "Model":
        """A model with weights of its own on `device`."""
        twin = copy.deepcopy(self)
        twin.verdict, twin.distillation, twin.origin = None, None, ""
        twin.modules.to(device).requires_grad_()
        return twin

    def save(self, path: StrPath) -> int:
        """Write one `.dhd` file, and return the number of images that it holds."""
        contents = self._contents()
        contents.groups["trial"] = trial_outputs(self.network)
        spare_input(Path(path), self.history)
        contents.write(path)
        return len(self.source.memory)

    def info(self) -> dict[str, Any]:
        """What the model holds, as JSON values. `images` is the number of images in it."""
        return self._contents().summary()

    def accept(self, data: Data, *, device: str = "auto", precision: str = AUTO) -> "Model":
        """A new model with the same weights, to which images like `data` are familiar.

        For a domain on which you have found the model good enough as it is. Labels are not read. A rule's
        promises do not cover the new domain, so the result loses them.
        """
        images = open_images(data, self.conversion)
        if len(images) < FEWEST_IMAGES:
            raise DhdError(f"{images.origin}: a domain takes at least {FEWEST_IMAGES} images, not {len(images)}.")
        images = images.subset(content_order(images)[:_MOST_ACCEPTED])
        twin = self.copy_to(resolve_device(device))
        read = twin._read(images, twin._embedders(precision, len(images))[0])
        signs = Signs(*map(torch.cat, zip(*(signs for _, signs in read), strict=True)))
        twin.source.profile = twin.source.profile.joined(measure_domain(len(self.classes), signs))
        if self.calibration and self.calibration.promises:
            lost = "The result loses the model's calibration and its review rule, whose promises do not cover"
            warnings.warn(f"{lost} {images.origin}. Calibrate it again, with labelled images from there.", stacklevel=2)
            twin.calibration = None
        twin.history.append({"verb": "accept", "seed": None, "images": len(images), **stamp(self.id)})
        return twin

    @torch.no_grad()
    def observe(self, embeddings: Iterable[Tensor]) -> Outputs:
        """The outputs, on the CPU, for batches of this model's embeddings."""
        rows = []
        for batch in embeddings:
            features, logits = self._heads(batch)
            rows.append([part.cpu() for part in (self.encoder.telling(batch, features), logits, features)])
        points, logits, features = map(torch.cat, zip(*rows, strict=True))
        if not (points.square().sum() + logits.square().sum()).isfinite():
            raise DhdError("The network's outputs are no longer finite. Try a lower learning rate.")
        return Outputs(points, logits, features)

    @property
    def least_side(self) -> int | None:
        """How far `auto` may reduce a photo as it decodes it, if at all."""
        return None if self.predicts_exactly else least_side(self.preprocessing.size)

    def _contents(self) -> Contents:
        of_files, of_pixels = pack(self.learnt_from)
        record = {
            "format_version": FORMAT_VERSION,
            "dhd_version": version("dhd-adapt"),
            "classes": self.classes,
            "architecture": asdict(self.encoder.architecture),
            "preprocessing": self.preprocessing.record(),
            "augment": self.augment,
            "gamma": self.gamma,
            "scalar_heads": list(self.source.scalar_heads),
            "scalar_target_head": self.target_head.kind if isinstance(self.target_head, ScalarHead) else None,
            "history": self.history,
            "calibration": self.calibration and asdict(self.calibration),
            "learnt_from": of_files,
            **({} if self.predicts_exactly else {"precision": AUTO}),
        }
        source = {
            "memory": self.source.memory.tensors(),
            "statistics": vars(self.source.statistics),
            "profile": vars(self.source.profile),
            "marks": {"pixels": torch.from_numpy(of_pixels)},
        }
        return Contents(record, {"weights": self.modules.state_dict(), **source})

    def _unmarked_source(self, images: ImageSet) -> str | None:
        """A model from before format version 3 knows its source by the memory alone."""
        if not any("marked" in stage for stage in self.history):
            for index, held in enumerate(self.source.memory.replayed.of_source.holds(images, self.preprocessing)):
                if held:
                    return images.name(index)
        return None

    @property
    def _reviews(self) -> bool:
        return self.calibration is not None

    def _portable(self) -> "Model":
        return portable(self.copy_to(torch.device("cpu")))

    def _classify(self, images: ImageSet, device: str, precision: str, clues: bool = False) -> Answers:
        return self._answering(device, precision, len(images), clues)(images)

    def _answering(
        self, device: str, precision: str, count: int, clues: bool = False, cached: bool = True
    ) -> Callable[[ImageSet], Answers]:
        with torch.inference_mode(False):
            self.modules.to(resolve_device(device))
        embedders = self._embedders(precision, count, cached)

        def answers(images: ImageSet) -> Answers:
            logits, (drift, found) = self._logits_and_drift(images, precision, embedders)
            if self.calibration is None:
                return Answers(logits.softmax(1).numpy(), drift.numpy(), None, found if clues else None)
            probabilities, review = Decision(self.calibration, self.classes)(logits)
            return Answers(probabilities.numpy(), drift.numpy(), review.numpy(), found if clues else None)

        return answers

    @torch.no_grad()
    def _logits_and_drift(
        self, images: ImageSet, precision: str = AUTO, embedders: list[Embedder] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Clues]]:
        profile, (first, *others) = self.source.profile, embedders or self._embedders(precision, len(images))
        read = self._read(images, first, [peer for peer in self.peers if not isinstance(peer.encoder, Encoder)])
        rows = [(summed, signs.pixels, *profile.drift_and_signals(signs)) for summed, signs in read]
        logits, pixels, drift, signals = map(torch.cat, zip(*rows, strict=True))
        apart = [peer for peer in self.peers if isinstance(peer.encoder, Encoder)]
        for peer, embedder in zip(apart, others, strict=True):
            logits = logits + torch.cat([_peer_logits(peer, batch) for batch in embedder.batches(images)])
        return logits / (1 + len(self.peers)), (drift, Clues(pixels.numpy(), signals.numpy()))

    @torch.no_grad()
    def _read(
        self, images: ImageSet, embedder: Embedder, sharing: Sequence[nn.Module] = ()
    ) -> Iterator[tuple[Tensor, Signs]]:
        """Each batch's logits, of the first learner plus any `sharing` its backbone, and its signs of drift."""
        for embeddings, pixels in embedder.with_pixel_statistics(images):
            features, logits = (part.cpu() for part in self._heads(embeddings))
            signs = Signs(pixels.cpu(), self.encoder.telling(embeddings.cpu(), features), logits.argmax(1))
            yield sum((_peer_logits(peer, embeddings) for peer in sharing), logits), signs

    def _embedders(self, precision: str, count: int, cached: bool = True) -> list[Embedder]:
        """One for each backbone, for one pass over `count` images."""
        peers = [peer.encoder for peer in self.peers if isinstance(peer.encoder, Encoder)]
        precision = FP32 if precision == AUTO and self.predicts_exactly else precision
        return [Embedder(one, cached=cached, precision=precision, count=count) for one in (self.encoder, *peers)]

    def _heads(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        with exact_float32(self.encoder.device):
            features = self.network.neck(embeddings.to(self.encoder.device))
            return features, self.network.classifier(features)


def _peer_logits(peer: nn.Module, embeddings: Tensor) -> Tensor:
    assert isinstance(peer, Network)
    return peer.on_embeddings()(embeddings.to(next(peer.parameters()).device)).cpu()


def check_model(model: object, user: str) -> None:
    """Refuse anything but a `Model`, such as its file's path."""
    if not isinstance(model, Model):
        raise DhdError(f"{user} takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
