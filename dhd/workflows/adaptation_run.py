"""One adaptation, from a copy of the model to the weights that are returned."""

from dataclasses import replace

from torch import Tensor, nn

from dhd.data import ImageSet, LabelledImages
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.verdict import Outcome
from dhd.methods.base import Adaptation, Setup
from dhd.methods.settings import Schedule
from dhd.model.ensemble import merge_into
from dhd.model.looks import looks_of
from dhd.model.model import Model
from dhd.training.loop import Curves, fit
from dhd.training.runtime import Runtime
from dhd.training.selection import PROBE_IMAGES, Candidate, Selection
from dhd.workflows.familiarity import recalibrate
from dhd.workflows.replay import adaptation_feed
from dhd.workflows.source_heads import refit_source_heads

_EMBEDDINGS_AT_ONCE = 4096


class AdaptationRun:
    """The label-free scores look at `probe`, the first of the target's images. An ensemble is merged first."""

    def __init__(self, original: Model, target: ImageSet, frozen: bool, selects: bool, runtime: Runtime) -> None:
        self._original, self._target, self._frozen, self._runtime = original, target, frozen, runtime
        self._model = model = original.copy_to(runtime.device)
        merge_into(model.network, model.peers)
        model.peers = nn.ModuleList()
        self._embeddings = model.encoder.embed_together(target, cached=True) if frozen else None
        self.probe = target.subset(range(min(len(target), PROBE_IMAGES)))
        self.probe_embeddings = None if self._embeddings is None else self._embeddings[: len(self.probe)]
        self.selection = Selection(model, self.probe, self.probe_embeddings, selects)
        self.looks = looks_of(self.probe, model.encoder)

    def learn(self, recipe: type[Adaptation], schedule: Schedule, source: LabelledImages | None) -> Curves:
        """Run the method, and return its losses over time."""
        model = self._model
        feed = adaptation_feed(model, self._target, self._embeddings, source, self._runtime)
        if recipe.source == "unused":
            feed = replace(feed, labels=feed.labels[:0])
        learner = recipe(Setup.of(model, self._frozen, len(self._target)), schedule)
        model.target_head, model.gamma = learner.target_head, learner.gamma

        def observe() -> Outputs:
            if self._embeddings is not None:
                return model.observe(self._embeddings.split(_EMBEDDINGS_AT_ONCE))
            assert feed.target is not None
            return model.observe(model.encoder.fitted_batches(feed.target))

        return fit(learner, feed, self._runtime, "Adapting", observe=observe, judge=self.selection)

    def conclude(self, replaced: bool) -> tuple[Model, Candidate, Outcome, str]:
        """The model to return, how the scores see it, and why. `replaced` says that the network is a new one."""
        outcome, reason = self.selection.conclude()
        if outcome == "kept the original":
            return self._original.copy_to(self._runtime.device), self.selection.original, outcome, reason
        model, chosen, trusted = self._model, self.selection.best, self.selection.trusted
        if replaced:
            embeddings = self._embedded_probe()
            refit_source_heads(model, embeddings, chosen.outputs.predicted, self._frozen, self._runtime)
            chosen = replace(chosen, outputs=model.observe([embeddings]))
        before = self.selection.original.outputs
        recalibrate(model, before, chosen.outputs, self.looks, trusted=trusted, frozen=self._frozen)
        return model, chosen, outcome, reason

    def _embedded_probe(self) -> Tensor:
        if self.probe_embeddings is not None:
            return self.probe_embeddings
        return self._model.encoder.embed(self.probe, cached=False)
