import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import knockdag as kd
from knockdag.screen import CONTROL, ArrayRows, Group, Regime, Screen

GROUPS = [Group(CONTROL), Group(Regime({"a": 0.0})), Group(Regime("z"), "day 2")]


def screen_of(values, groups):
    return Screen.from_rows("ab", GROUPS, ArrayRows(values, groups))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    split=st.integers(1, 89),
    scale=st.sampled_from([1.0, 1e-140, 1e140]),
    offset=st.sampled_from([0.0, 1e6]),
)
def test_joined_screens_have_the_moments_of_all_their_rows(seed, split, scale, offset):
    rng = np.random.default_rng(seed)
    plain, groups = rng.gamma(2, size=(90, 2)), rng.permutation(np.arange(90) % 3)
    plain[rng.random(plain.shape) < 0.1] = np.nan
    values = (plain + offset) * scale
    joined = screen_of(values[:split], groups[:split]) + screen_of(values[split:], groups[split:])
    moments = joined.moments()
    for number in range(3):
        rows = plain[groups == number]
        assert (moments.count[number] == np.isfinite(rows).sum(axis=0)).all()
        assert np.allclose(moments.mean[number] / scale - offset, np.nanmean(rows, axis=0))
        assert np.allclose(moments.variance[number] / scale / scale, np.nanvar(rows, axis=0))
        assert np.allclose(moments.skewness[number], stats.skew(rows, nan_policy="omit"))
        assert np.allclose(moments.kurtosis[number] - 3, stats.kurtosis(rows, nan_policy="omit"))


def test_what_a_screen_lists():
    screen = pickle.loads(pickle.dumps(screen_of(np.ones((6, 2)), np.arange(6) % 3)))
    assert screen.unmeasured == ("z",)
    assert screen.batches == (None, "day 2")
    assert screen.position(Group(Regime({"a": 0}))) == 1
    assert not screen.moments().variance.any()


def test_screens_of_other_nodes_do_not_join():
    with pytest.raises(kd.InputError, match="only one has"):
        Screen("ab") + Screen("ac")


def test_an_infinite_value_is_named():
    with pytest.raises(kd.InputError, match="inf"):
        screen_of(np.array([[1, np.inf], [1, 1], [1, 1]]), np.arange(3))
