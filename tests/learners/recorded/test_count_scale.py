"""The scale of counts, against the exact Poisson law."""

import numpy as np
import pytest
from scipy import stats

from knockdag.learners.recorded import count_scale


@pytest.mark.parametrize("mean", [1, 3, 10, 100])
def test_a_few_counts_that_did_not_change_have_no_shift(mean):
    counts, one = np.arange(300), np.ones(1)
    shifts = 1.5 * ((counts / mean) ** (2 / 3) - 1)
    power, variance = count_scale.powers(one, one * mean**-0.5), np.full((1, 300), 1 / mean)
    z = count_scale.from_means(shifts[None], power, one, variance, variance**0)[0] * mean**0.5
    chances = stats.poisson.pmf(counts, mean)
    assert abs(chances @ z) < 0.03
    assert 0.75 < chances @ z**2 < 1.1
    assert chances[np.abs(z) > 3].sum() < 2 * 2 * stats.norm.sf(3)


def test_shifts_go_there_and_back_and_give_the_log_fold_change():
    folds = np.array([0.05, 0.5, 1, 2, 30])
    power = count_scale.powers(np.linspace(0, 1, 5), np.geomspace(0.01, 1, 5))
    shifts = count_scale.from_effects(1.5 * (folds ** (2 / 3) - 1), power)
    assert count_scale.to_effects(shifts, power) == pytest.approx(1.5 * (folds ** (2 / 3) - 1))
    assert count_scale.log_fold(shifts, power) == pytest.approx(np.log(folds))
