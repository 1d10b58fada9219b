import pytest
import torch
from sklearn.metrics import roc_auc_score

from dhd.drift.domains import KnownDomains
from dhd.drift.tally import measure_domain
from dhd.drift.unknown import like_no_class, unknown_groups
from dhd.drift.updating import target_domain
from dhd.scores.outputs import Outputs
from tests.drift.test_alarm import verdict
from tests.drift.test_domains import CLASSES, WIDTH, draw

# From another camera: 200 images of the known classes, 120 of one unknown class and 60 of another.
KINDS = torch.tensor([0, 1, 2]).repeat_interleave(torch.tensor([200, 120, 60]))


@pytest.fixture(scope="module")
def source():
    return measure_domain(CLASSES, draw(400, 0))


@pytest.fixture(scope="module")
def target():
    signs = draw(len(KINDS), 1, pixel=10)
    unknown = 8 * torch.eye(WIDTH)[10 + KINDS] + torch.randn(len(KINDS), WIDTH, generator=torch.manual_seed(0))
    return signs._replace(embeddings=unknown.where(KINDS[:, None] > 0, signs.embeddings))


def test_unknown_images_come_last_though_the_whole_camera_is_unfamiliar(source, target):
    drift = source.drift(target)
    assert drift.quantile(0.05) > 0.95
    assert roc_auc_score(KINDS > 0, drift) > 0.98


def test_each_unknown_class_is_one_group_and_a_target_without_any_has_none(source, target):
    kinds = [KINDS[group].bincount(minlength=3).tolist() for group in unknown_groups(source, target)]
    assert kinds == [pytest.approx([0, 120, 0], abs=5), pytest.approx([0, 0, 60], abs=5)]
    assert unknown_groups(source, target.rows(KINDS == 0)) == []


@pytest.mark.parametrize("has_source", [True, False])
def test_a_target_becomes_familiar_without_its_unknown_images(source, target, has_source):
    known = source if has_source else KnownDomains.none(CLASSES, WIDTH)
    # A classifier that is right on the known images, and has to give the others some class.
    logits = target.embeddings[:, :CLASSES]
    outputs = Outputs(target.embeddings, logits, target.embeddings)
    signs = outputs.signs(target.pixels - 3 * target.predicted[:, None])
    after = known.joined(target_domain(known, outputs, signs.pixels, ~like_no_class(known, signs)))
    drift = after.drift(signs)
    assert roc_auc_score(KINDS > 0, drift) > 0.95
    assert not verdict(after, signs).drifted
    if has_source:
        assert drift[KINDS > 0].median() > 0.95 > 0.6 > drift[KINDS == 0].median()
