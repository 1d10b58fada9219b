import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import one_hot

from dhd.labelling.drawing import draw, worth
from dhd.opinion.correcting import Labels
from dhd.opinion.earlier import Earlier
from dhd.opinion.infer import graded, infer
from dhd.opinion.witness import Witness
from tests.worlds import CLASSES, accuracy, by_camera, drawn, heard, witness

EQUAL = torch.ones(3) / 3
seeded = settings(derandomize=True, deadline=None, max_examples=12, database=None)
cases = st.tuples(st.integers(0, 1000), st.booleans(), st.sampled_from([0, 9]))
scales = st.floats(-2, 2).map(lambda power: 10**power)


def case(seed, told, labelled):
    """Two witnesses of classes that overlap, so that many probabilities are neither 0 nor 1, and what else is known."""
    points, truth = drawn([40, 25, 15], 2.5, seed)
    other = points[:, :20] + torch.randn(80, 20, generator=torch.Generator().manual_seed(seed))
    known = {"shares": torch.tensor([0.5, 0.3, 0.2]) if told else None}
    return witness(points), other, known | {"labels": Labels(torch.arange(labelled), truth[:labelled], 3)}


def assert_alike(found, expected, rows=slice(None), columns=slice(None)):
    assert found.doubt == expected.doubt
    torch.testing.assert_close(found.settled, expected.settled[rows][:, columns], atol=5e-3, rtol=0)
    assert torch.equal(found.probabilities.argmax(1), expected.probabilities[rows][:, columns].argmax(1))


@seeded
@given(cases, scales, scales, st.floats(-30, 30))
def test_a_shift_and_a_scale_of_the_embeddings_change_nothing(drawn_case, own_scale, other_scale, shift):
    own, other, known = case(*drawn_case)
    moved = Witness(own.scores, own_scale * (own.space + shift * torch.arange(48) / 48))
    found = infer([moved, Witness(space=other_scale * (other - shift))], **known)
    assert_alike(found, infer([own, Witness(space=other)], **known))


@seeded
@given(cases, scales, st.floats(-30, 30))
def test_a_scale_of_the_scores_and_a_shift_of_each_images_change_nothing(drawn_case, scale, shift):
    own, _, known = case(*drawn_case)
    moved = Witness(scale * (own.scores + shift * torch.linspace(0, 1, 80)[:, None]), own.space)
    assert_alike(infer([moved], **known), infer([own], **known))


@seeded
@given(cases, st.permutations(range(80)), st.permutations(range(3)))
def test_the_order_of_images_and_of_classes_changes_nothing(drawn_case, rows, columns):
    (own, other, known), rows, columns = case(*drawn_case), torch.tensor(rows), torch.tensor(columns)
    shares, (places, indices, _) = known.values()
    found = infer(
        [Witness(own.scores[rows][:, columns], own.space[rows]), Witness(space=other[rows])],
        shares=None if shares is None else shares[columns],
        labels=Labels(rows.argsort()[places], columns.argsort()[indices], 3),
    )
    assert_alike(found, infer([own, Witness(space=other)], **known), rows, columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("counts", "bias"), [([100] * 3, 7), ([270, 15, 15], 0)], ids=["biased", "dominated"])
def test_a_crowded_class_is_doubted_until_rough_shares_or_ten_suggested_labels_settle_it(counts, bias, seed):
    points, truth = drawn(counts, seed=seed)
    own = witness(points + bias * CLASSES[0])
    doubted = infer([own])
    assert doubted.doubt == "unknown_shares"
    assert torch.equal(doubted.probabilities, own.scores.softmax(1))
    rough = torch.tensor(counts) * torch.tensor([1.0, 0.8, 1.2])
    hearing = heard([own])
    asked = torch.tensor(draw(doubted.company, worth(hearing, hearing.labels), 10, seed))
    told, labelled = infer([own], shares=rough / rough.sum()), doubted.given(Labels(asked, truth[asked], 3))
    assert (told.doubt, labelled.doubt) == (None, None)
    assert accuracy(told.probabilities, truth) > 0.95 > accuracy(own.scores, truth)
    assert accuracy(labelled.probabilities, truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_shares_do_not_settle_clusters_that_are_cameras(seed):
    points, truth = by_camera(seed=seed)
    opinion = infer([own := witness(points, 0)], shares=EQUAL)
    assert opinion.doubt == "misleading_clusters"
    assert accuracy(opinion.settled, truth) < accuracy(opinion.probabilities, truth) == accuracy(own.scores, truth)


def test_blocks_of_neighbours_give_the_same_answer_on_clear_clusters(monkeypatch):
    points, truth = drawn([100] * 3, 7.0)
    monkeypatch.setattr("dhd.opinion.company._BLOCK", 70)
    assert torch.equal(infer([witness(points, 4)], shares=EQUAL).probabilities.argmax(1), truth)


@pytest.mark.parametrize("count", [1, 2, 20])
@pytest.mark.parametrize("space", [None, 30.0])
def test_identical_images_keep_their_answer(count, space):
    own = Witness(torch.tensor([[-9.0, 1e4, 0]]).expand(count, 3), space and torch.full((count, 4), space))
    opinion = infer([own])
    assert opinion.probabilities.argmax(1).tolist() == [1] * count
    assert opinion.given(Labels(torch.tensor([0]), torch.tensor([2]), 3)).probabilities.isfinite().all()


def test_more_classes_than_images():
    scores = torch.randn(60, 300, generator=torch.Generator().manual_seed(0))
    opinion = infer([Witness(scores, scores[:, :16])], shares=torch.ones(300) / 300)
    unseen = opinion.cross_fitted(Labels(torch.arange(3), torch.tensor([0, 299, 300]), 301))
    torch.testing.assert_close(torch.cat([opinion.probabilities.sum(1), unseen.sum(1)]), torch.ones(63))


def test_a_few_labels_mend_a_cluster_and_teach_a_new_class_despite_a_slip():
    points, truth = drawn([60] * 3)
    places = torch.arange(24)
    labels = Labels(places, truth[places].index_fill(0, torch.tensor(0), (truth[0] + 1) % 3), 3)
    assert accuracy(infer([Witness(points @ CLASSES[[1, 0]].T, points)], labels=labels).probabilities, truth) > 0.95


def test_no_label_reaches_its_own_score_or_a_near_duplicates():
    points, truth = drawn([20] * 3, 2.0)
    points[1] = points[0] + 0.01
    opinion, places = infer([witness(points)]), torch.arange(6)
    changed = truth[places].index_fill(0, torch.tensor(0), (truth[0] + 1) % 3)
    first, second = (opinion.cross_fitted(Labels(places, labels, 3)) for labels in (truth[places], changed))
    assert (first == second).all(1).tolist() == [True, True, False, False, False, False]


def test_a_tables_wrong_answers_are_mended_and_right_ones_that_cut_across_the_clusters_stay():
    def corrected(answers, points):
        views = [Witness(space=points)]
        scores = graded((one_hot(answers) + 0.002).log(), views)
        return infer([Witness(scores), *views], shares=EQUAL).probabilities

    points, truth = drawn([100] * 3)
    assert accuracy(corrected(truth.where(torch.arange(300) >= 75, (truth + 1) % 3), points), truth) > 0.98
    points, truth = by_camera(300)
    assert accuracy(corrected(truth, points), truth) > 0.9


def test_earlier_batches_mend_one_that_is_too_small_to_have_clusters():
    points, truth = drawn([60] * 3)
    own, earlier = witness(points, 3), Earlier(3, 48)
    earlier.meet(Witness(own.scores[:120], points[:120]), EQUAL)
    single = [earlier.meet(Witness(own.scores[[at]], points[[at]]), EQUAL)[0] for at in range(120, 180)]
    assert accuracy(torch.stack(single), truth[120:]) > accuracy(own.scores[120:], truth[120:]) + 0.05


@pytest.mark.parametrize("batch", [8, 64])
def test_a_batch_with_few_images_a_class_spoils_no_right_answer(batch):
    generator = torch.Generator().manual_seed(0)
    centres, truth = torch.randn(30, 200, generator=generator), torch.randint(30, (384,), generator=generator)
    points, earlier = centres[truth] + 2 * torch.randn(384, 200, generator=generator), Earlier(30, 200)
    scores = points @ centres.T / 20
    met = [earlier.meet(Witness(*part), None) for part in zip(scores.split(batch), points.split(batch), strict=True)]
    assert earlier.doubt(told=False) is None
    assert accuracy(torch.cat(met), truth) >= accuracy(scores, truth) - 0.005 > 0.98


def test_a_stream_leaves_a_crowded_class_alone_until_it_is_told_the_shares():
    points, truth = drawn([100] * 3)
    own, untold, told = witness(points + 7 * CLASSES[0]), Earlier(3, 48), Earlier(3, 48)
    batches = [Witness(*part) for part in zip(own.scores.split(60), own.space.split(60), strict=True)]
    kept = torch.cat([untold.meet(batch, None) for batch in batches])
    assert (untold.doubt(told=False), torch.equal(kept, own.scores.softmax(1))) == ("unknown_shares", True)
    assert accuracy(torch.cat([told.meet(batch, EQUAL) for batch in batches]), truth) > 0.95 > accuracy(kept, truth)


def test_no_sum_of_a_stream_begins_with_fewer_than_three_images():
    points, truth = drawn([40, 30, 2], 9.0)
    earlier = Earlier(3, 48)
    earlier.meet(witness(points), torch.tensor([40, 30, 2]) / 72)
    assert (earlier.counts.tolist(), bool(earlier.sums[2].any())) == ([40, 30, 0], False)
    torch.testing.assert_close(earlier.sums[0, 3:], points[truth == 0].sum(0))


@pytest.mark.parametrize("seed", range(3))
def test_the_only_label_of_a_new_class_is_not_drowned(seed):
    points, truth = drawn([200, 200, 6], seed=seed)
    places = torch.cat([(truth < 2).nonzero()[:40, 0], (truth == 2).nonzero()[:1, 0]])
    opinion = infer([Witness(points @ CLASSES[:2].T, points)], labels=Labels(places, truth[places], 3))
    assert torch.equal(opinion.probabilities[places].argmax(1), truth[places])
