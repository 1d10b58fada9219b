"""The one training loop."""

import math
from collections import defaultdict
from collections.abc import Callable

import torch
from accelerate import Accelerator

from dhd.data.batch import Batch, Feed
from dhd.diagnostics.outputs import Outputs
from dhd.errors import DhdError
from dhd.methods.base import Method
from dhd.progress import track
from dhd.training.runtime import Runtime

# Reading a loss makes the host wait for a GPU, so it is done only this often.
_CHECK_EVERY = 25
_WARM_UP, _SHORTEST_WARM_UP = 0.1, 50


def fit(
    method: Method,
    feed: Feed,
    runtime: Runtime,
    description: str,
    *,
    observe: Callable[[], Outputs] | None = None,
    checkpoint: Callable[[int], None] | None = None,
    checkpoints: int = 1,
) -> None:
    """Train `method` on `feed`, and leave it in eval mode.

    `observe` gives the outputs that the method's `refresh` gets. `checkpoint` is called with the number
    of steps done, `checkpoints` times at even intervals, the last at the end. Both run in eval mode.
    """
    schedule = method.schedule
    refresh_at = {schedule.steps * index // method.refreshes for index in range(method.refreshes)}
    pause_at = {math.ceil(schedule.steps * (index + 1) / checkpoints) for index in range(checkpoints)}
    trainer = Trainer(method, runtime)
    batches = feed.batches(schedule.source_batch, schedule.target_batch, runtime.device)
    for step in track(range(schedule.steps), description):
        if observe and step in refresh_at:
            method.eval().refresh(observe())
        if step == 0 or step in refresh_at or step in pause_at:
            method.train()
        trainer.step(next(batches))
        if (step + 1) % _CHECK_EVERY == 0 or step + 1 in pause_at:
            trainer.check_finite(f"{feed.origin}: by step {step + 1}")
        if step + 1 in pause_at:
            method.eval()
            if checkpoint:
                checkpoint(step + 1)
    method.zero_grad()


class Trainer:
    """A method with its optimiser."""

    def __init__(self, method: Method, runtime: Runtime) -> None:
        schedule = method.schedule
        backbone = set(method.network.encoder.parameters())
        by_rate: dict[float, list[torch.Tensor]] = defaultdict(list)
        for weight in method.to(runtime.device).parameters():
            if weight.requires_grad:
                by_rate[schedule.backbone_rate if weight in backbone else 1].append(weight)
        groups = [{"params": weights, "lr": schedule.lr * part} for part, weights in by_rate.items()]
        fused = runtime.device.type in ("cpu", "cuda")
        self._optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=fused)
        self._rates = torch.optim.lr_scheduler.LambdaLR(self._optimiser, lambda step: rate(step, schedule.steps))
        # accelerate fixes its device and precision once per process, so each run sets its own.
        self._accelerator = Accelerator(device_placement=False)
        # Its wrapper for the optimiser would only add a loss scaler, which bfloat16 does not need, and 2% of a step.
        self._method = self._accelerator.prepare(method)
        self._runtime = runtime
        self._totals: torch.Tensor | float = 0.0
        self._names: list[str] = []

    def step(self, batch: Batch) -> None:
        """One forward pass, one backward pass and one update."""
        with self._runtime.autocast():
            losses = self._method(batch)
        terms = torch.stack([loss.float() for loss in losses.values()])
        self._optimiser.zero_grad()
        self._accelerator.backward(terms.sum())
        self._optimiser.step()
        self._rates.step()
        self._names, self._totals = list(losses), self._totals + terms.detach()

    def check_finite(self, where: str) -> None:
        """Stop the run if any loss so far, or any weight, is infinite or NaN."""
        finite = torch.as_tensor(self._totals).isfinite().tolist()
        broken = [f"the {name} loss" for name, fine in zip(self._names, finite, strict=True) if not fine]
        state = [tensor for tensor in self._method.state_dict().values() if tensor.is_floating_point()]
        if broken or not torch.nn.utils.get_total_norm(state).isfinite():
            raise DhdError(f"{where}, {(broken or ['a weight'])[0]} was no longer finite. Try a lower learning rate.")


def rate(step: int, steps: int) -> float:
    """The part of the full learning rate that a step takes."""
    return min(1, (step + 1) / max(_WARM_UP * steps, _SHORTEST_WARM_UP)) * (1 + math.cos(math.pi * step / steps)) / 2
