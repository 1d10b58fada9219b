"""All that is heard of a target: its witnesses, any shares and labels, and the opinion that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dhd.cluster import Cluster
from dhd.data import ImageSet
from dhd.data.batches.samples import content_order
from dhd.data.images.image_set import Joined
from dhd.data.images.scenes import components
from dhd.data.images.shots import shots
from dhd.devices import resolve_device
from dhd.labelling.given import GivenLabels
from dhd.labelling.overlap import has_taught
from dhd.labelling.shares import Shares, parse_shares
from dhd.model.embedder import Embedder
from dhd.model.ensemble import merge_learners
from dhd.model.model import Model
from dhd.model.witnesses import Adviser, open_adviser, own_witness
from dhd.opinion.correcting import Labels
from dhd.opinion.infer import Opinion, infer
from dhd.opinion.witness import Witness
from dhd.scores.outputs import Outputs

_PROBE_IMAGES, IMAGES_A_CLASS, _MOST_PROBED = 3000, 30, 8000


def probe_size(classes: int) -> int:
    """How many of a target's images an opinion is formed on."""
    return min(_MOST_PROBED, max(_PROBE_IMAGES, IMAGES_A_CLASS * classes))


def probe_of(target: ImageSet, given: GivenLabels) -> ImageSet:
    """The first images of a `target` that is in the order of its content, and then the `given` ones."""
    labelled = set(map(given.images.digest, range(len(given.images))))
    first = range(min(len(target), probe_size(len(given.classes))))
    unlabelled = target.subset(index for index in first if target.digest(index) not in labelled)
    probe = Joined([unlabelled, given.images]) if labelled else unlabelled
    probe.origin = target.origin
    return probe


@dataclass(frozen=True)
class Hearing:
    """The `witnesses` have seen a probe, whose last images are the `given` ones. The first is the model.

    The `stale` labels have taught that model already, and cannot score it. `shots` are the scenes of a video's frames.
    """

    witnesses: Sequence[Witness]
    shares: Tensor | None
    given: GivenLabels
    stale: Tensor
    shots: np.ndarray | None = None

    @classmethod
    def of(
        cls, model: Model, outputs: Outputs, probe: ImageSet, adviser: Adviser | None, shares: Tensor | None,
        given: GivenLabels, precision: str,
    ) -> "Hearing":  # fmt: skip
        """From `model`'s `outputs` on the `probe`."""
        witnesses, memory = [own_witness(model.encoder, outputs, bool(adviser))], model.source.memory.replayed
        if adviser:
            complete = len(memory.labels.unique()) == len(model.classes)
            witnesses.append(adviser.witness(probe, memory if complete else None, precision))
        return cls(witnesses, shares, given, torch.from_numpy(has_taught(given.images, model)), shots(probe))

    @cached_property
    def unlabelled(self) -> Opinion:
        """The opinion before any label."""
        return infer(self.witnesses, shares=self.shares)

    @cached_property
    def labels(self) -> Labels:
        """The `given` ones, by their places in the probe."""
        images, indices = len(self.unlabelled.settled), self.given.labels
        return Labels(torch.arange(images - len(indices), images), indices, len(self.given.classes))

    @cached_property
    def copies(self) -> Tensor:
        """For each image of the probe, the first of its near copies, to the witnesses or as frames of one scene."""
        alike = self.unlabelled.company.groups
        if self.shots is None or np.array_equal(self.shots, own := np.arange(len(alike))):
            return alike
        return torch.from_numpy(components(np.concatenate([[own, alike.numpy()], [own, self.shots]], 1), len(own)))

    @cached_property
    def groups(self) -> np.ndarray:
        """For each label, the first of those whose images are its near copies, to the witnesses or by their pixels."""
        alike, scenes = self.copies[self.labels.places].numpy(), self.given.scenes
        _, firsts, places = np.unique(alike, return_index=True, return_inverse=True)
        links = [[np.arange(len(alike)), one] for one in (firsts[places], scenes) if one is not None]
        return components(np.concatenate(links, 1), len(alike))

    @cached_property
    def opinion(self) -> Opinion:
        """With the labels."""
        return self.unlabelled.given(self.labels)

    def without_labels(self) -> "Hearing":
        """The same probe, as if none of its images were labelled."""
        given = self.given
        return replace(self, given=replace(given, labels=given.labels[:0])) if len(given.labels) else self

    def after(self, outputs: Outputs) -> "Hearing":
        """With the model's view as it is now that it has learnt."""
        own = replace(self.witnesses[0], scores=outputs.logits, space=outputs.points)
        return replace(self, witnesses=[own, *self.witnesses[1:]])


def hear(
    model: Model, target: ImageSet, given: GivenLabels, shares: Shares | None, witness: str | None, device: str,
    precision: str,
) -> tuple[ImageSet, Hearing]:  # fmt: skip
    """The probe and the hearing that `adapt` would begin with."""
    told = parse_shares(shares, model.classes, model.source.profile.shares)
    model, adviser = listeners(model, witness, device)
    probe = probe_of(target.subset(content_order(target)), given)
    return probe, heard(model, adviser, probe, told, given, precision)


def listeners(model: Model, witness: str | None, device: str) -> tuple[Model, Adviser | None]:
    """A copy of `model` as one network on that device, and its adviser."""
    model = model.copy_to(resolve_device(device))
    merge_learners(model)
    return model, open_adviser(witness, model.encoder, model.classes, model.conversion, model.encoder.device)


def heard(
    model: Model, adviser: Adviser | None, probe: ImageSet, shares: Tensor | None, given: GivenLabels, precision: str,
    cluster: Cluster | None = None,
) -> Hearing:  # fmt: skip
    """What those `listeners` make of the `probe`."""
    for encoder in [model.encoder, *([adviser.encoder] if adviser else [])]:
        Embedder(encoder, precision=precision).fetch(probe, cluster)
    outputs = model.observe(Embedder(model.encoder, precision=precision).batches(probe))
    return Hearing.of(model, outputs, probe, adviser, shares, given, precision)
