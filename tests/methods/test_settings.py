import pytest

from dhd import DhdError
from dhd.methods import METHODS, method_named
from dhd.model.tuning import Tuning

DEFAULTS = METHODS["double-head"].Settings.defaults(Tuning.FROZEN)


def test_text_takes_the_settings_type():
    changed = DEFAULTS.updated({"steps": "7", "gamma": "1", "lr": 1e-2})
    assert (changed.steps, changed.gamma, changed.lr) == (7, 1.0, 0.01)
    assert isinstance(changed.gamma, float)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gama": 1}, "Did you mean 'gamma'"),
        ({"steps": "2.5"}, "steps takes a whole number"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"beta": ""}, "beta takes a number"),
        ({"lr": "nan"}, "lr must be at least 0"),
        ({"threshold": 2}, "threshold must be from 0 to 1"),
    ],
)
def test_a_bad_setting_is_named(changes, message):
    with pytest.raises(DhdError, match=message):
        DEFAULTS.updated(changes)


def test_a_misspelt_method_gets_the_nearest():
    with pytest.raises(DhdError, match="Did you mean 'double-head'"):
        method_named("doublehead")
