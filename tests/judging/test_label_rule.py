import pytest
import torch

from dhd.judging import meanings
from dhd.judging.evidence import Evidence
from dhd.judging.rules import WITH_LABELS, judge
from dhd.judging.verdict import Change, Measured


@pytest.mark.parametrize(
    ("sigmas", "after", "forgotten", "outcome", "trusted", "words"),
    [
        (1.7, 0.9, 2, "helped", True, "Of 50 labelled images"),
        (1.7, 0.9, 3, "unsure", False, "forgot some of the source"),
        (1.7, 0.74, 0, "unsure", True, "cannot tell"),
        (1.6, 0.9, 0, "unsure", True, "cannot tell"),
        (1.6, 0.9, 3, "kept the original", False, "forgot the source"),
        (-1.2, 0.69, 0, "unsure", False, "many mistakes"),
        (-1.3, 0.7, 0, "kept the original", False, "show a loss"),
    ],
)
def test_each_side_of_each_threshold(sigmas, after, forgotten, outcome, trusted, words):
    measured, counts = Measured(50, Change(0.75, after), 35.0, Change({}, {}), 140, ()), torch.ones(2)
    checks = 20, Change(20, 20 - forgotten)
    findings = judge(
        Evidence("ab", 500, 0, counts, counts, *checks, measured=measured, measured_sigmas=sigmas), WITH_LABELS
    )
    assert (meanings.outcome(findings, selects=True), meanings.trusted(findings)) == (outcome, trusted)
    assert words in meanings.reason(findings)
