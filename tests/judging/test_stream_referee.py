import torch

from dhd.judging.stream_referee import StreamReferee
from dhd.scores.outputs import Outputs


def test_it_counts_the_originals_sure_answers_and_those_that_are_kept(model):
    logits = torch.tensor([[9.0, 0, 0, 0]] * 6 + [[0, 9.0, 0, 0]] * 8 + [[0, 0, 0.5, 0]] * 9)
    referee = StreamReferee(model)
    confidence = referee.meet(Outputs(None, None, logits, None, None))
    referee.see(confidence, logits.argmax(1), torch.tensor([0] * 9 + [1] * 5 + [2] * 9))
    evidence = referee.evidence(model)
    assert (evidence.images, evidence.anchors.tolist(), evidence.kept.tolist()) == (23, [6, 8, 0, 0], [6, 5, 0, 0])
