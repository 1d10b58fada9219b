"""Learning from each batch of a stream once, and keeping nothing of it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhd.data.batches.batch import Batch, Feed
from dhd.data.batches.samples import BalancedIndices
from dhd.devices import seeded
from dhd.methods.base import Adaptation
from dhd.methods.streaming.base import StreamMethod
from dhd.model.model import Model
from dhd.training.checkpoint import State
from dhd.training.guard import Guard, watched
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

_FEWEST_REPLAYED = 4


class ForgetfulTrainer(Trainer):
    """Adam that keeps no gradient of a matrix: no momentum, and one step size a row (as Adam-mini, Zhang et al., 2024).

    The gradient of a unit that only one image has activated is a multiple of that image's features, and Adam's
    moments would hold them for hundreds of steps. A method that trains no matrix keeps the usual Adam.
    """

    def __init__(self, method: Adaptation, runtime: Runtime) -> None:
        super().__init__(method, runtime)
        groups = self._optimiser.param_groups
        self._matrices = [weight for group in groups for weight in group["params"] if weight.ndim > 1]
        for group in groups if self._matrices else ():
            group["betas"] = 0.0, group["betas"][1]

    def step(self, batch: Batch, rate: float = 1.0) -> None:
        super().step(batch, rate)
        for moments in filter(None, map(self._optimiser.state.get, self._matrices)):
            squares = moments["exp_avg_sq"]
            squares.copy_(squares.mean(tuple(range(1, squares.ndim)), keepdim=True))
            moments["exp_avg"].zero_()


class OnlineTrainer:
    """Runs `method`, whose network is `model`'s, with source samples from `feeds`.

    Learner k replays feed k. With more learners than feeds they share, and with fewer they take turns.
    """

    def __init__(self, model: Model, method: Adaptation, feeds: Sequence[Feed], seed: int, runtime: Runtime) -> None:
        self._model, self._method, self._feeds, self._seed, self._runtime = model, method, feeds, seed, runtime
        self._stage = method.stages()[0]
        method.stage = self._stage.name
        method.begin()
        self._trainer = (Trainer if method.settings.momentum else ForgetfulTrainer)(method, runtime)
        self._orders = [BalancedIndices(feed.labels) for feed in feeds]
        self._batches = self._images = 0
        method.eval()
        self.guard = None
        if getattr(method.settings, "guard", False):
            feed = feeds[0]
            rows = watched(feed.labels)
            labels = feed.labels[rows].to(runtime.device)
            self.guard = Guard([method.network, *model.peers], feed.views.plain(feed.source[rows]), labels)

    def learn(self, samples: Tensor, classes: Tensor, confidence: Tensor) -> dict[str, float]:
        """Take the method's steps on target `samples`, and return the losses. It ends in eval mode.

        The guard holds it to the original's `classes` for them, where those have enough `confidence`.
        """
        method, settings = self._method, self._method.settings
        share = len(samples) / settings.target_batch
        self._batches, self._images = self._batches + 1, self._images + len(samples)
        # Each batch has a seed of its own, so the caller's random numbers between two steps change nothing.
        seed = int(np.random.SeedSequence([self._seed, self._batches]).generate_state(1)[0])
        unset = [name for name, buffer in method._buffers.items() if buffer is None]
        pace = float(self.guard.pace) if self.guard else 1.0
        with seeded(seed, self._runtime.device):
            if self.guard:
                self.guard.before_step()
            for repeat in range(settings.repeats):
                batch = self._batch(samples, max(_FEWEST_REPLAYED, math.ceil(settings.source_batch * share)))
                if repeat == 0:
                    self._meet(batch)
                    self.training_mode(len(samples))
                self._trainer.step(batch, pace * settings.stream_rate(self._images, min(1, share)))
            # The gradients are the batch's too.
            method.eval().zero_grad()
            if self.guard:
                self.guard.after_step(batch.views.plain(samples), classes, confidence)
            if isinstance(method, StreamMethod):
                with torch.no_grad():
                    method.leave(batch)
            elif self._stage.refreshes:
                for name in unset:
                    setattr(method, name, None)
        return self._trainer.mean_losses(self._where)

    def check_finite(self) -> None:
        """Raise if a step has left a weight infinite or NaN."""
        self._trainer.check_finite(self._where, {})

    def training_mode(self, images: int) -> None:
        """Enter it, unless the batch is a single image, which has no batch statistics."""
        self._method.train(images > 1)

    def state_dict(self) -> State:
        """The weights, the optimiser and the place in the source."""
        return {
            "method": self._method.progress(),
            "trainer": self._trainer.state_dict(),
            "pending": [order.pending.clone() for order in self._orders],
            "counts": [self._batches, self._images],
            "guard": self.guard and self.guard.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        self._method.resume(state["method"])
        self._trainer.load_state_dict(state["trainer"])
        if self.guard and state["guard"]:
            self.guard.load_state_dict(state["guard"])
        else:  # A stream from version 1 goes on as it began.
            self.guard = None
        self._batches, self._images = state["counts"]
        for order, pending in zip(self._orders, state["pending"], strict=True):
            order.pending = pending

    @property
    def _where(self) -> str:
        return f"The stream: by image {self._images}"

    @torch.no_grad()
    def _meet(self, batch: Batch) -> None:
        """An offline method's `refresh` gets the batch as if it were the whole target."""
        method = self._method.eval()
        if isinstance(method, StreamMethod):
            method.meet(batch)
        elif self._stage.refreshes:
            embeddings = method.network.encoder(batch.views.plain(batch.target))
            method.refresh(self._model.observe([embeddings]).to(self._runtime.device))

    def _batch(self, samples: Tensor, replayed: int) -> Batch:
        learners, device = 1 + len(self._model.peers), self._runtime.device
        first = self._method.steps_done * learners if len(self._feeds) > learners else 0
        source, labels = [], []
        for learner in range(learners):
            turn = (first + learner) % len(self._feeds)
            feed = self._feeds[turn]
            chosen = self._orders[turn].draw(replayed if len(feed.labels) else 0)
            source.append(feed.source[chosen])
            labels.append(feed.labels[chosen])
        places = torch.arange(len(samples), device=device)
        return Batch(torch.cat(source), torch.cat(labels).to(device), samples, places, self._feeds[0].views)
