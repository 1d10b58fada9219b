"""The updates of one batch. The loop and streams both take their steps here."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from dhd import processes
from dhd.data.batches.batch import Batch
from dhd.errors import DhdError
from dhd.methods.base import Method
from dhd.training.checkpoint import State
from dhd.training.runtime import Runtime


class Trainer:
    """A method with an optimiser for the weights that now require a gradient."""

    def __init__(self, method: Method, runtime: Runtime) -> None:
        schedule, backbone = method.schedule, set(method.backbone_weights())
        by_rate: dict[float, list[Tensor]] = defaultdict(list)
        for weight in method.to(runtime.device).parameters():
            if weight.requires_grad:
                by_rate[schedule.backbone_rate if weight in backbone else 1].append(weight)
        groups = [{"params": weights, "lr": schedule.lr * part} for part, weights in by_rate.items()]
        self._full_rates = [schedule.lr * part for part in by_rate]
        fused = runtime.device.type in ("cpu", "cuda")
        self._optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=fused)
        self._shared = processes.shared(method)
        self._method, self._runtime = method, runtime
        self._totals: dict[tuple[str, ...], Tensor] = {}
        self._steps_totalled = 0

    def step(self, batch: Batch, rate: float = 1.0) -> None:
        """Each of the method's updates in turn, at the part `rate` of the full learning rate."""
        for group, full in zip(self._optimiser.param_groups, self._full_rates, strict=True):
            group["lr"] = full * rate
        for update in range(len(self._method.updates())):
            with self._runtime.autocast():
                losses = self._shared(batch, update)
            terms, names = torch.stack([loss.float() for loss in losses.values()]), tuple(losses)
            self._optimiser.zero_grad()
            terms.sum().backward()
            self._optimiser.step()
            self._totals[names] = terms.detach() + self._totals.get(names, 0.0)
        self._steps_totalled += 1
        self._method.steps_done += 1

    def mean_losses(self, where: str) -> dict[str, float]:
        """Each term's mean since the last call. Stops the run if one of them, or any weight, is infinite or NaN."""
        means: dict[str, float] = defaultdict(float)
        for names, totals in self._totals.items():
            for name, total in zip(names, totals.tolist(), strict=True):
                means[name] += total / self._steps_totalled
        self._totals, self._steps_totalled = {}, 0
        self.check_finite(where, means)
        return dict(means)

    def check_finite(self, where: str, losses: Mapping[str, float]) -> None:
        """Raise if one of `losses`, or any weight, is infinite or NaN."""
        broken = [f"the {name} loss" for name, mean in losses.items() if not abs(mean) < torch.inf]
        state = [tensor for tensor in self._method.state_dict().values() if tensor.is_floating_point()]
        if broken or not torch.nn.utils.get_total_norm(state).isfinite():
            raise DhdError(f"{where}, {(broken or ['a weight'])[0]} was no longer finite. Try a lower learning rate.")

    def state_dict(self) -> State:
        """The optimiser's state. The method's own is apart."""
        return {"optimiser": self._optimiser.state_dict(), "totals": self._totals, "steps": self._steps_totalled}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`."""
        self._optimiser.load_state_dict(state["optimiser"])
        self._totals = {names: totals.to(self._runtime.device) for names, totals in state["totals"].items()}
        self._steps_totalled = state["steps"]
