"""A run on batches that are predicted, learnt from once, and gone."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dhd import processes
from dhd.data import ImageSet
from dhd.drift.pixel_statistics import pixel_statistics
from dhd.drift.updating import RunningDomainUpdate
from dhd.errors import DhdError
from dhd.judging.rules import HARM, STREAM, judge
from dhd.judging.stream_referee import StreamReferee
from dhd.judging.summary import trusted
from dhd.judging.verdict import Finding
from dhd.methods.streaming.base import StreamMethod, stream_settings
from dhd.model.attached import suit_adapters
from dhd.model.embedder import Embedder
from dhd.model.ensemble import merge_learners
from dhd.model.model import Model
from dhd.scores.online import Tally
from dhd.scores.outputs import Outputs
from dhd.training.checkpoint import State
from dhd.training.identity import labelled_identity
from dhd.training.online_trainer import OnlineTrainer
from dhd.training.runtime import Runtime
from dhd.training.session import Request, Session


class OnlineSession(Session):
    """It starts as it is made. `unadapted` is the model that went in, as one network on the run's device."""

    verb = "stream"
    findings: tuple[Finding, ...] = ()
    _opinion: Tensor

    def __init__(self, original: Model, request: Request, runtime: Runtime) -> None:
        super().__init__(original, request, runtime)
        if processes.count() > 1:
            raise DhdError("A stream runs in one process. Start it without a launcher.")
        self.settings = stream_settings(self.recipe, self.tuning, request.changes)
        self.predicts_first: bool = getattr(self.recipe, "predicts_first", False)
        with self.seeded():
            self.start()
            model, feeds = self.model, self.feeds()
            self.unadapted = model.copy_to(runtime.device)
            self._referee = StreamReferee(self.unadapted, self.shares)
            self._domains = RunningDomainUpdate(model.source.profile, self.tuning.moves_backbone)
            self.method = self.learner(lambda _: self._opinion)
            model.peers = getattr(self.method, "peers", model.peers)
            self.trainer = OnlineTrainer(model, self.method, feeds, request.seed, runtime)
        self.tally = Tally(model.classes)

    def batches(self, images: ImageSet) -> Iterator[np.ndarray]:
        """The indices of `images`, in the largest batches that a step takes."""
        size = self.settings.target_batch
        yield from np.split(np.arange(len(images)), range(size, len(images), size))

    def take(self, images: ImageSet, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Learn from one batch. Returns its probabilities, and its drift for the model that went in."""
        pixels, inputs = self.embedder.once(images)
        samples = pixels if self.tuning.moves_backbone else inputs.cpu()
        _, unadapted = self.outputs(self.unadapted, inputs)
        self._opinion, confidence = self._referee.meet(unadapted)
        if not (self.model.source.statistics.known or self.tally.images):
            suit_adapters(self.method.modules(), unadapted.points)
        losses: dict[str, float]
        if self._paused:
            (logits, outputs), losses = self.outputs(self.model, inputs), {}
        elif self.predicts_first:
            self.trainer.training_mode(len(images))
            logits, outputs = self.outputs(self.model, inputs)
            losses = self.trainer.learn(samples, unadapted.predicted, confidence)
        else:
            losses = self.trainer.learn(samples, unadapted.predicted, confidence)
            logits, outputs = self.outputs(self.model, inputs)
        del self._opinion
        statistics = pixel_statistics(pixels.permute(0, 3, 1, 2).float())
        self._referee.see(confidence, unadapted.predicted, logits.argmax(1))
        self._domains.add(unadapted.signs(statistics), outputs.signs(statistics))
        probabilities, drift = (
            logits.softmax(1).numpy(),
            self.original.source.profile.drift(unadapted.signs(statistics)),
        )
        self.tally.note(probabilities, drift.numpy(), losses)
        if labels is not None:
            self.tally.score(labels, probabilities.argmax(1), unadapted.predicted.numpy())
        return probabilities, drift.numpy()

    @torch.no_grad()
    def outputs(self, model: Model, inputs: Tensor) -> tuple[Tensor, Outputs]:
        """The mean logits of `model`'s learners, and the first one's outputs."""
        outputs = model.observe([self.tuning.trained_part(model.network).encoder(inputs)])
        logits = sum((peer(inputs).cpu() for peer in model.peers), outputs.logits)
        return logits / (1 + len(model.peers)), outputs

    def result(self, ensemble: bool) -> tuple[Model, int]:
        """What has been learnt so far with its step, or the original if a guarded run did harm. It sets `findings`."""
        self.trainer.check_finite()
        with torch.inference_mode(False):
            model = self.model.copy_to(self.runtime.device)
            if isinstance(self.method, StreamMethod):
                self.method.settle([model.network, *model.peers])
            if not ensemble:
                merge_learners(model)
            if self.tuning.moves_backbone and self.tally.images:
                model.source.follow(Embedder(model.encoder))
        step = self.method.steps_done
        if self.tally.images:
            evidence = self._referee.evidence(model)
            self.findings = judge(evidence, STREAM)
            familiar = trusted(self.findings) and self._referee.near_source and not self._paused
            model.source.profile = self._domains.result(familiar)
            in_doubt = self.findings[0].name == evidence.doubt
            if self.trainer.guard and (judge(evidence, HARM) or in_doubt or not step):
                with torch.inference_mode(False):
                    model, step = self.parent.copy_to(self.runtime.device), 0
        if not model.calibration:
            self.warn_of_lost_rule()
        return model, step

    @property
    def _paused(self) -> bool:
        """A backbone that learns from its own unsure answers only entrenches them."""
        guarded = self.trainer.guard is not None and self.tuning.moves_backbone
        return guarded and self._referee.guessing

    def identity(self) -> dict[str, object]:
        """With the sources."""
        return {**super().identity(), "source": list(map(labelled_identity, self.sources))}

    def state_dict(self) -> State:
        """The learners, the optimiser, the scores and the evidence."""
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        # A checkpoint from before version 3 has no earlier batches to give.
        state = {**state, "referee": self._referee.earlier.state_dict(prefix="earlier.") | state["referee"]}
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> State:
        return {"trainer": self.trainer, "tally": self.tally, "referee": self._referee, "domains": self._domains}
