import pytest
import torch

from dhd.judging.stream_referee import StreamReferee
from dhd.scores.outputs import Outputs
from tests.worlds import attached, by_camera, witness


def test_it_counts_the_originals_sure_answers_and_those_that_are_kept():
    model, logits = attached(), torch.tensor([[9.0, 0, 0]] * 6 + [[0, 9.0, 0]] * 8 + [[0, 0, 0.5]] * 9)
    referee = StreamReferee(model, None)
    _, confidence = referee.meet(Outputs(torch.eye(3, 48)[logits.argmax(1)], logits, None))
    referee.see(confidence, logits.argmax(1), torch.tensor([0] * 9 + [1] * 5 + [2] * 9))
    evidence = referee.evidence(model)
    assert (evidence.images, evidence.anchors, evidence.kept) == (23, [6, 8, 0], [6, 5, 0])


@pytest.mark.parametrize("shares", [None, torch.ones(3) / 3])
def test_shares_are_not_asked_for_where_the_clusters_are_cameras(shares):
    model, own = attached(), witness(by_camera(120)[0], 0)
    referee = StreamReferee(model, shares)
    referee.meet(Outputs(own.space, own.scores, None))
    assert referee.evidence(model).doubt == "misleading_clusters"
