"""Choosing among a run's checkpoints and the original, without target labels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.data import ImageSet
from dhd.diagnostics.atc import atc
from dhd.diagnostics.collapse import lost_classes
from dhd.diagnostics.drift import drift
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.shift import shift
from dhd.diagnostics.verdict import Outcome
from dhd.diagnostics.vote import vote
from dhd.model.model import Model
from dhd.training.checkpoint import State
from dhd.training.loop import Curves

PROBE_IMAGES = 3000

_PAUSES = 4
_FEWEST_IMAGES, _FEWEST_A_CLASS = 50, 5
# With a pretrained backbone the method learns from the vote that judges it, so the vote has to be sounder.
_FEWEST_IMAGES_IF_PRETRAINED = 200
_LEAST_SHIFT = 0.05
_LOPSIDED_SHARE = 0.9
# The vote may overrule half as many predictions again as are thought to be wrong, and a few more.
_OVERRULED_FACTOR, _OVERRULED_SLACK = 1.5, 0.02
_FAMILIAR_DRIFT = 0.55
# The vote leans towards the original, so a later checkpoint gives way only to a clearly better one.
_EARLIER_MUST_LEAD_BY = 0.01
_HELPED_GAIN, _HELPED_SIGMAS, _BETTER_SIGMAS = 0.02, 3.0, 1.0
_FORGOTTEN_SHARE, _FORGOTTEN_IMAGES = 0.1, 2


@dataclass(frozen=True)
class Candidate:
    """A set of weights as the label-free scores see it.

    Of the images on which it differs from the original, the vote sides with it on `won`, and with
    the original on `lost`. `fault` is a reason to rule it out.
    """

    step: int
    outputs: Outputs
    check_correct: int
    votes: Tensor
    won: int = 0
    lost: int = 0
    fault: str | None = None

    @property
    def gain(self) -> float:
        """How much more of the target it gets right than the original, if the vote is right."""
        return (self.won - self.lost) / len(self.votes)

    @property
    def sigmas(self) -> float:
        """Its lead in standard deviations of a tally between two equally good models."""
        return (self.won - self.lost) / math.sqrt(max(1, self.won + self.lost))


class Selection:
    """Scores `model` on the `probe` images whenever asked, starting with its weights as they are now."""

    def __init__(self, model: Model, probe: ImageSet, embeddings: Tensor | None, selects: bool) -> None:
        """`embeddings` are the probe's, if the backbone is frozen."""
        self._model, self._probe, self._embeddings, self._selects = model, probe, embeddings, selects
        self.check = model.memory[model.memory.check]
        outputs = self._observe()
        self.original = Candidate(0, outputs, self._check_correct(), vote(outputs).argmax(1))
        self.best = self.original
        self._best_weights: State = {}
        self.pauses = _PAUSES if selects else 1
        self.scores: Curves = {}
        self._note(self.original)

    def consider(self, step: int) -> None:
        """Score the weights as they are after `step` steps, and keep them if they are the best so far."""
        candidate = self._score(step)
        self._note(candidate)
        beaten = self.best is self.original or self.best.fault is not None
        competes = not candidate.fault and candidate.gain > max(0, self.best.gain - _EARLIER_MUST_LEAD_BY)
        if beaten or competes or not self._selects:
            self.best, self._best_weights = candidate, self._trained_weights()

    def state_dict(self) -> State:
        """The best checkpoint so far, and the scores."""
        return {"step": self.best.step, "weights": self._best_weights, "scores": self.scores}

    def load_state_dict(self, state: State) -> None:
        """Go on from `state_dict`. It leaves that checkpoint's weights in the model."""
        self._best_weights, self.scores = state["weights"], state["scores"]
        if state["step"]:
            self._model.modules.load_state_dict(self._best_weights, strict=False)
            self.best = self._score(state["step"])

    @property
    def trusted(self) -> bool:
        """Whether the best checkpoint is sound, and beyond doubt better than the original, however slightly."""
        return not self._objection() and self.best.sigmas >= _HELPED_SIGMAS

    def conclude(self) -> tuple[Outcome, str]:
        """Put the best checkpoint's weights in the model, and say whether to trust them, and why."""
        self._model.modules.load_state_dict(self._best_weights, strict=False)
        best = self.best
        tally = f"a label-free vote favours the adapted model on {best.won} images and the original on {best.lost}"
        no_lead = f"nothing was better: {tally}" if best.sigmas < _BETTER_SIGMAS else None
        if objection := self._objection() or no_lead:
            return ("kept the original" if self._selects else "unsure"), objection
        if best.sigmas >= _HELPED_SIGMAS and best.gain >= _HELPED_GAIN:
            return "helped", tally
        return "unsure", f"the gain is too small to be sure of: {tally}"

    def _trained_weights(self) -> State:
        weights, frozen = self._model.modules.state_dict(), self._embeddings is not None
        return {name: weights[name].clone() for name in weights if not (frozen and name.startswith("network.encoder."))}

    def _note(self, candidate: Candidate) -> None:
        scores = {"gain by the vote": candidate.gain, "mean confidence": float(candidate.outputs.confidence.mean())}
        if len(self.check):
            scores["source accuracy"] = candidate.check_correct / len(self.check)
        for name, score in scores.items():
            self.scores.setdefault(name, []).append((candidate.step, score))

    def _score(self, step: int) -> Candidate:
        outputs, original = self._observe(), self.original
        # The vote starts from the original's predictions, so a run gone wrong cannot vouch for itself.
        votes = original.votes
        if self._embeddings is None:
            votes = vote(original.outputs, outputs).argmax(1)
        before, after = original.outputs.predicted == votes, outputs.predicted == votes
        correct = self._check_correct()
        won, lost = int((after & ~before).sum()), int((before & ~after).sum())
        return Candidate(step, outputs, correct, votes, won, lost, self._fault(outputs, votes, correct))

    def _fault(self, outputs: Outputs, votes: Tensor, check_correct: int) -> str | None:
        classes = self._model.classes
        if gone := lost_classes(self.original.outputs.predicted, votes, outputs.predicted, len(classes)):
            return f"the adapted model collapsed: it gave up much of the class {classes[gone[0]]!r}"
        forgotten = self.original.check_correct - check_correct
        if forgotten > max(_FORGOTTEN_IMAGES, _FORGOTTEN_SHARE * len(self.check)):
            return f"the adapted model forgot the source: {forgotten} more of {len(self.check)} check images are wrong"
        return None

    def _objection(self) -> str | None:
        return self._unsuitable_target() or self.best.fault or self._unchecked_rarities()

    def _unchecked_rarities(self) -> str | None:
        """Giving the common class's answer more often always wins the tally, and a rare class pays for it."""
        counts = self.best.outputs.predicted.bincount()
        common, images = int(counts.argmax()), int(counts.sum())
        others = images - int(counts[common])
        if others >= _FEWEST_IMAGES or counts[common] < _LOPSIDED_SHARE * images:
            return None
        return (
            f"all but {others} of {images} images seem to be of the class {self._model.classes[common]!r}, and it "
            f"takes about {_FEWEST_IMAGES} others to tell that a rare class has not suffered"
        )

    def _unsuitable_target(self) -> str | None:
        predicted = self.original.outputs.predicted
        fewest = _FEWEST_IMAGES_IF_PRETRAINED if self._model.encoder.pretrained else _FEWEST_IMAGES
        needed = max(fewest, _FEWEST_A_CLASS * len(predicted.unique()))
        if len(predicted) < min(needed, PROBE_IMAGES):
            return f"{len(predicted)} images are too few to tell a gain from a loss, which takes about {needed}"
        if shift(self.original.outputs) < _LEAST_SHIFT:
            return "the target has not shifted: its classes lie where the source's do"
        return self._misled_vote()

    def _misled_vote(self) -> str | None:
        """Pretrained features may cluster by site or camera. A method that learnt that vote would look perfect."""
        model, outputs = self._model, self.original.outputs
        if not (model.encoder.pretrained and model.as_profiled):
            return None
        wrong = 1 - atc(outputs.confidence, model.profile.confidence_quantiles, model.profile.accuracy)
        overruled = float((outputs.predicted != self.original.votes).float().mean())
        # On strange images confidence says less, and more of the predictions may be wrong than it admits.
        strange = max(0.0, float(drift(outputs.margins, model.profile.margin_quantiles).mean()) - _FAMILIAR_DRIFT)
        if overruled <= _OVERRULED_FACTOR * wrong + _OVERRULED_SLACK + strange:
            return None
        return (
            f"the target seems to cluster by something other than class: its clusters contradict {overruled:.0%} of "
            f"the predictions, of which about {wrong:.0%} seem wrong"
        )

    def _observe(self) -> Outputs:
        if self._embeddings is not None:
            return self._model.observe([self._embeddings])
        return self._model.observe(self._model.encoder.batches(self._probe, cached=False))

    def _check_correct(self) -> int:
        if not len(self.check):
            return 0
        stored = self.check.embeddings
        embeddings = self._model.encoder.fitted_batches(self.check.images) if stored is None else [stored]
        return int(torch.eq(self._model.observe(embeddings).predicted, self.check.labels).sum())
