"""A model as a witness, and the second backbone that advises it."""

import warnings
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dhd.data import ImageSet, open_images
from dhd.data.images.conversion import Conversion
from dhd.devices import private_draws
from dhd.errors import DhdError
from dhd.model import foreign
from dhd.model.attached import wrap
from dhd.model.backbones import DEFAULT_PRETRAINED, LARGEST_SMALL_SIDE, pretrained_backbone, recorded_name
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.foreign.inputs import Inputs
from dhd.model.memory import Memory
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics
from dhd.opinion.witness import Witness
from dhd.scores.logistic import fit_logistic
from dhd.scores.outputs import Outputs

NONE = "none"
USUAL_WITNESS = DEFAULT_PRETRAINED
# A model's own space keeps a say beside an adviser's, which may not cluster by a fine distinction.
BESIDE_AN_ADVISER = 0.66


def own_witness(encoder: Encoder, outputs: Outputs, advised: bool = False) -> Witness:
    """The view of a model with that `encoder`, from its `outputs`."""
    weights = tuple(weight * (BESIDE_AN_ADVISER if advised else 1) for weight in encoder.block_weights)
    return Witness(outputs.logits, outputs.points, weights)


@dataclass(frozen=True)
class Adviser:
    """A frozen backbone. One that matches text has a `matcher` too, from its embeddings to the classes' logits."""

    name: str
    encoder: Encoder
    matcher: Network | None = None

    @torch.no_grad()
    def witness(self, images: ImageSet, memory: Memory | None, precision: str) -> Witness:
        """Its view of `images`. It has scores if it matches text, or if a `memory` has shown it every class."""
        embedder = Embedder(self.encoder, precision=precision)
        space, scores = embedder.prepare(images).embeddings(), None
        if self.matcher:
            scores = self.matcher(space.to(self.encoder.device)).cpu()
        elif memory:
            examples = embedder.embed(open_images(memory.images.numpy()))
            scores = self._learnt(examples, memory.labels, space)
        return Witness(scores, space, self.encoder.block_weights)

    def _learnt(self, examples: Tensor, labels: Tensor, space: Tensor) -> Tensor:
        classes = int(labels.max()) + 1
        statistics = ClassStatistics.measure(examples, labels, classes)
        standardise = statistics.standardiser(self.encoder.emphasis(space.shape[1]))
        return fit_logistic(standardise(examples), labels, classes)(standardise(space))


def open_adviser(
    name: str | None, own: Encoder | None, classes: list[str], conversion: Conversion, device: torch.device,
    needed: bool = False,
) -> Adviser | None:  # fmt: skip
    """The backbone `name`, or the usual one, unless that is "none" or a model's `own`.

    Failing to load only warns, unless it is `needed`.
    """
    # On MNIST-M's 32 pixels the usual one sees little but the background, and it misled the opinion.
    name = name or (NONE if own and max(own.preprocessing.shape) <= LARGEST_SMALL_SIDE else USUAL_WITNESS)
    if name == NONE or (own and recorded_name(name) == own.architecture.name):
        return None
    try:
        with private_draws():
            if foreign.matches_text(name):
                found = foreign.find_named(name, foreign.Given(None, dict.fromkeys(classes, ""), (), None))
                inputs = Inputs.parse(None, None, None, None, None).over(found, conversion, None)
                network = wrap(found, inputs, len(classes), None)[0].to(device)
                assert isinstance(network.encoder, Encoder)
                return Adviser(name, network.encoder, network.on_embeddings())
            backbone, architecture, inputs = pretrained_backbone(name, None, patches=True)
    except DhdError as error:
        if needed:
            raise
        warnings.warn(f"{str(error).rstrip('.')}. The run goes on without this witness.", stacklevel=1)
        return None
    return Adviser(name, Encoder(backbone, architecture, replace(inputs, **vars(conversion))).to(device))
