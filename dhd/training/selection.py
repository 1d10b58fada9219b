"""Choosing among a run's checkpoints, as its referee sees them."""

import copy
from collections.abc import Callable

from dhd.judging.evidence import check_correct
from dhd.judging.referee import Candidate, Referee
from dhd.judging.rules import HARM, judge
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.scores.outputs import Outputs
from dhd.training.checkpoint import State
from dhd.training.loop import Curves
from dhd.training.retreating import may_forget_a_target, retreat

_PAUSES = 4
# The opinion leans towards the original, so a later checkpoint gives way only to a clearly better one.
_EARLIER_MUST_LEAD_BY = 0.01


class Selection:
    """Scores `model` whenever asked, starting with its weights as they are now. Unless it `selects`, the last win.

    `observe` gives the model's outputs on the probe.
    """

    def __init__(
        self, model: Model, tuning: Tuning, referee: Referee, observe: Callable[[], Outputs], selects: bool
    ) -> None:
        self._model, self._tuning, self._observe, self._selects = model, tuning, observe, selects
        self._referee = referee
        self.original = self.best = self._referee.original
        self._best_weights: State = {}
        retreats = selects and tuning.moves_backbone and may_forget_a_target(model)
        self._start = copy.deepcopy(model.network.state_dict()) if retreats else None
        self.pauses = _PAUSES if selects and tuning is not Tuning.PARTIAL else 1  # Each would take a tenth of its time.
        self.scores: Curves = {}
        self._note(self.original)

    def consider(self, step: int) -> None:
        """Score the weights as they are after `step` steps, and keep them if they are the best so far."""
        candidate = self._examined(step)
        self._note(candidate)
        new, best = candidate.evidence, self.best.evidence
        beaten = self.best is self.original or judge(best, HARM)
        competes = not judge(new, HARM) and new.tally.lead > max(
            0, best.tally.lead - _EARLIER_MUST_LEAD_BY * new.images
        )
        if beaten or competes or not self._selects:
            self.best, self._best_weights = candidate, self._trained_weights()

    def finish(self) -> None:
        """Put the best checkpoint's weights in the model, and hear the independent referees on it."""
        self._model.modules.load_state_dict(self._best_weights, strict=False)
        if self._start:
            retreat(self._model.network, self._start, lambda: self._observe().predicted)
            self.best = self._examined(self.best.step)
        self.best = self._referee.confirm(self.best)

    def state_dict(self) -> State:
        """The best checkpoint so far, and the scores."""
        return {"step": self.best.step, "weights": self._best_weights, "scores": self.scores}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`. It leaves that checkpoint's weights in the model."""
        self._best_weights, self.scores = state["weights"], state["scores"]
        if step := state["step"]:
            self._model.modules.load_state_dict(self._best_weights, strict=False)
            self.best = self._examined(step)

    def _examined(self, step: int) -> Candidate:
        return self._referee.examine(step, self._observe(), check_correct(self._model))

    def _trained_weights(self) -> State:
        weights, moves = self._model.modules.state_dict(), self._tuning.moves_backbone
        return {name: weights[name].clone() for name in weights if moves or not name.startswith("network.encoder.")}

    def _note(self, candidate: Candidate) -> None:
        evidence, confidence = candidate.evidence, float(candidate.outputs.confidence.mean())
        scores = {"gain by the vote": evidence.tally.lead / evidence.images, "mean confidence": confidence}
        if evidence.check_images:
            scores["source accuracy"] = evidence.check_correct.after / evidence.check_images
        for name, score in scores.items():
            self.scores.setdefault(name, []).append((candidate.step, score))
