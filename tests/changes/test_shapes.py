import numpy as np
import pytest
from scipy import stats

from knockdag.changes import CERTAIN, samples
from knockdag.changes.compare import two_sided
from knockdag.support.checks import InputError

# All but the first have a mean of 0, and all but the first two a variance of 1.
OTHERS = {
    "shifted": lambda rng, shape: rng.normal(0.4, size=shape),
    "wider": lambda rng, shape: rng.normal(0, 1.5, size=shape),
    "coin": lambda rng, shape: rng.choice([-1, 1], size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape) - 1,
    "flat": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, size=shape),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_distributions_are_seen(compared, rng, name):
    a, b = rng.normal(size=(1200, 40)), OTHERS[name](rng, (1200, 40))
    whole, means = compared(a, b, test="distribution"), compared(a, b)
    assert np.mean(whole.pvalue < 1e-6) > 0.9
    assert not whole.shape_z.any()
    seen, unseen = (means.z, means.shape_z) if name == "shifted" else (means.shape_z, means.z)
    assert np.mean(abs(seen) > 4.9) > 0.9
    assert abs(unseen).max() < 4


@pytest.mark.parametrize("rows", [(4, 4), (200, 10), (60, 60)])
@pytest.mark.parametrize("kind", ["normal", "ties", "heavy"])
def test_equal_distributions_keep_the_level(compared, rng, rows, kind):
    def sample(size):
        draws = {
            "normal": lambda shape: rng.normal(size=shape),
            "ties": lambda shape: rng.poisson(0.2, shape),
            "heavy": lambda shape: rng.lognormal(size=shape),
        }
        return {batch: 5 * batch + draws[kind]((size, 1500)) for batch in range(2)}

    groups = [sample(rows[0]), *(sample(rows[1]) for _ in range(4))]
    for pvalue in (
        compared(*groups, test="distribution").pvalue,
        two_sided(compared(*groups).shape_z),
    ):
        assert np.mean(pvalue < 0.05) < 0.055
        assert pvalue.min() > 1e-6


def test_ranks_see_a_shift_that_outliers_hide_from_the_mean(compared, rng):
    a, b = rng.standard_cauchy((2, 300, 20))
    changes = compared(a, b + 1.5, test="distribution")
    ranks = stats.mannwhitneyu(a, b + 1.5).pvalue
    assert (changes.pvalue < 1e-6).all()
    assert (np.log(changes.pvalue) > 1.5 * np.log(ranks)).all()


def test_distribution_with_constant_and_missing_values(compared, rng):
    a, b = np.zeros((2, 40, 4))
    b[:, 1], b[:, 2] = -1, np.nan
    a[:, 3], b[:, 3], b[::4, 3] = rng.normal(size=40), rng.normal(3, size=40), np.nan
    alone = compared(a[:, 3], b[~np.isnan(b[:, 3]), 3], test="distribution").z.item()
    np.testing.assert_allclose(
        compared(a, b, test="distribution").z[0], [0, -CERTAIN, np.nan, alone]
    )


@pytest.mark.parametrize("test", ["distribution", stats.ttest_ind])
def test_blocks_of_nodes_give_the_same_answer(compared, rng, monkeypatch, test):
    groups = rng.exponential(size=(3, 30, 7)) * [[[1]], [[2]], [[3]]]
    expected = compared(*groups, test=test).z
    monkeypatch.setattr(samples, "_BLOCK_VALUES", 200)
    assert (compared(*groups, test=test).z == expected).all()


@pytest.mark.parametrize("test", [stats.ks_2samp, lambda a, b: stats.ks_2samp(a, b).pvalue])
def test_a_users_own_test(compared, rng, test):
    a, b = rng.normal(size=(30, 4)), rng.normal(-1, size=(25, 4))
    a[:, 2] = b[:, 2] = 7
    b[:, 3] = b[0, 0] = np.nan
    changes = compared(a, b, test=test)
    expected = [stats.ks_2samp(a[:, j], b[1 - j :, j]).pvalue for j in range(2)]
    np.testing.assert_allclose(changes.pvalue[0], [*expected, 1, np.nan])
    assert (changes.z[0, :2] < 0).all()


def test_a_users_test_is_combined_over_batches_by_fishers_method(compared, rng):
    a, b = ({batch: rng.normal(batch + shift, size=15) for batch in range(3)} for shift in (0, 1))
    expected = stats.combine_pvalues([stats.ttest_ind(a[k], b[k]).pvalue for k in a]).pvalue
    assert compared(a, b, test=stats.ttest_ind).pvalue.item() == pytest.approx(expected)


@pytest.mark.parametrize("result", [1.5, -0.1, None, "0.5", True, (1.0, 0.2), np.zeros(2)])
def test_a_users_test_must_return_a_pvalue(compared, result):
    with pytest.raises(InputError, match="return a p-value"):
        compared([1, 2], [3, 4], test=lambda a, b: result)
