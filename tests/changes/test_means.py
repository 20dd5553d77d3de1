import numpy as np
import pytest
from scipy import special, stats

from knockdag.changes import CERTAIN, compare_regimes
from knockdag.screen import CONTROL, Group, Moments, Regime, Screen


def normal_summaries(count, mean, sample_variance, test="means"):
    count, mean, variance = np.broadcast_arrays(np.array(count, float), mean, sample_variance)
    moments = Moments(count, mean, variance * (count - 1) / count, 0 * count, 3 + 0 * count)
    screen = Screen(range(count.shape[1]), [Group(CONTROL), Group(Regime("t"))], moments)
    return compare_regimes(screen, [CONTROL], [Regime("t")], test)


def exact_z(t, df):
    return -special.ndtri(special.stdtr(df, -np.abs(t)))


def assert_keeps_level(pvalue):
    for level in (0.05, 1e-3, 1e-4):
        assert (pvalue < level).sum() <= stats.poisson(1.15 * level * pvalue.size).isf(1e-4)


@pytest.mark.parametrize("df", [1, 2, 3, 5, 8, 9, 20, 100, 10_000, 10**8])
def test_t_becomes_z_accurately_far_into_the_tail(df):
    t = np.geomspace(1e-6, 1e12 if df <= 20 else 30, 500)
    changes = normal_summaries(
        [[df + 1], [1]], [0 * t, t * np.sqrt(1 + 1 / (df + 1))], 1, "student"
    )
    np.testing.assert_allclose(changes.z[0], exact_z(t, df), atol=0.002)


def test_student_is_scipys(compared, rng):
    a, b = rng.normal(size=(7, 200)), rng.normal(-1, 2, size=(30, 200))
    changes, expected = compared(a, b, test="student"), stats.ttest_ind(b, a)
    np.testing.assert_allclose(changes.pvalue[0], expected.pvalue, rtol=0.002)
    np.testing.assert_allclose((changes.difference / changes.stderr)[0], expected.statistic)
    assert (np.sign(changes.z[0]) == np.sign(expected.statistic)).all()


def test_student_within_batches_is_the_two_way_model(compared, rng):
    a = {batch: rng.normal(10 * batch, size=20) for batch in range(3)}
    b = {batch: rng.normal(10 * batch + 1, size=size) for batch, size in enumerate((5, 9, 30))}
    moved = np.repeat([0, 1], [60, 44])
    batch = np.repeat([0, 1, 2] * 2, [20, 20, 20, 5, 9, 30])
    design = np.column_stack([moved, np.eye(3)[batch]])
    fit, squares, *_ = np.linalg.lstsq(design, np.concatenate([*a.values(), *b.values()]))
    changes = compared(a, b, test="student")
    assert changes.difference.item() == pytest.approx(fit[0])
    stderr = np.sqrt(squares[0] / 100 * np.linalg.inv(design.T @ design)[0, 0])
    assert changes.stderr.item() == pytest.approx(stderr, rel=0.1)


@pytest.mark.parametrize("rows", [3, 5, 20, 200])
def test_is_the_likelihood_ratio_for_unequal_variances(rows, rng):
    gaps, variances = rng.uniform(0, 60, 40) / rows**0.75, np.exp(rng.normal(size=40))
    found = normal_summaries(rows, [0 * gaps, gaps], [1 + 0 * gaps, variances]).z[0]
    for gap, variance, z in zip(gaps, variances, found, strict=True):

        def score(u, gap=gap, variance=variance):
            t = gap * np.sqrt(rows) * np.array([u, (1 - u) / np.sqrt(variance)])
            return (exact_z(t, rows - 1) ** 2).sum(axis=0)

        assert z == pytest.approx(np.sqrt(score(np.linspace(0, 1, 401)).min()), rel=0.015)


def test_keeps_the_power_of_welchs_test(compared, rng):
    a, b = rng.normal(size=(200, 2000)), rng.normal(0.4, 0.5, size=(200, 2000))
    changes, welch = compared(a, b), stats.ttest_ind(b, a, equal_var=False)
    np.testing.assert_allclose((changes.difference / changes.stderr)[0], welch.statistic)
    assert np.mean(changes.pvalue < 1e-6) > 0.95 * np.mean(welch.pvalue < 1e-6) > 0.4


@pytest.mark.parametrize(
    ("rows", "sd"), [((2, 2), 1), ((5, 5), 3), ((200, 2), 1), ((200, 5), 3), ((40, 25), 0.2)]
)
def test_keeps_its_level_on_normal_data(rows, sd, rng):
    count, variance = np.array(rows)[:, None], np.array([[1], [sd**2]])
    mean = rng.normal(0, np.sqrt(variance / count), (2, 300_000))
    seen = variance * rng.chisquare(count - 1, mean.shape) / (count - 1)
    assert_keeps_level(normal_summaries(count, mean, seen).pvalue)


DRAWS = {
    "sparse": lambda rng, shape: rng.poisson(0.05, shape),
    "counts": lambda rng, shape: rng.poisson(0.7, shape),
    "coin": lambda rng, shape: rng.integers(2, size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "normal": lambda rng, shape: rng.normal(size=shape),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("rows", [(300, 1), (300, 2), (3, 3), (300, 30)])
def test_keeps_its_level_on_any_shape(compared, rng, draw, rows):
    changes = compared(draw(rng, (rows[0], 1000)), *draw(rng, (40, rows[1], 1000)))
    assert not np.isnan(changes.z).any()
    assert_keeps_level(changes.pvalue)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("rows", [(1, 1), (20, 1), (20, 2)])
def test_keeps_its_level_across_many_small_batches(compared, rng, draw, rows):
    def sample(size):
        return {b: 100 * b + (1 + b % 2) * draw(rng, (size, 2500)) for b in range(12)}

    assert_keeps_level(compared(sample(rows[0]), *(sample(rows[1]) for _ in range(4))).pvalue)


def test_two_valued_data_is_no_more_surprising_than_fishers_test_says(compared):
    for ones in range(15, 21):
        changes = compared([1] * 2 + [0] * 18, [1] * ones + [0] * (20 - ones))
        fisher = stats.fisher_exact([[2, 18], [ones, 20 - ones]]).pvalue
        assert fisher / 5 < changes.pvalue.item() < 0.005


def test_a_skew_that_both_groups_share_costs_no_power(compared, rng):
    a, b = rng.exponential(size=(2, 200, 1000))
    welch = stats.ttest_ind(a, b + 0.5, equal_var=False).pvalue
    assert np.mean(compared(a, b + 0.5).pvalue < 1e-6) > 0.9 * np.mean(welch < 1e-6)


def test_an_all_zero_group_is_judged_by_the_rate_of_the_other(compared):
    assert compared([1] * 50 + [0] * 950, [0] * 50).pvalue.item() > 0.95**50
    assert compared([1] * 50 + [0] * 950, [1] * 2).pvalue.item() > 0.05**2
    assert compared([1] * 500 + [0] * 500, [0] * 50).pvalue.item() < 1e-9


def test_constant_columns(compared):
    assert compared([0.3] * 50, [0.3] * 50).z.item() == 0
    assert compared([0.3] * 50, [0.1 + 0.2] * 50).z.item() == 0
    assert compared([0.3] * 50, [0.2] * 50).z.item() == -CERTAIN
    assert 2 / 2**6 <= compared([0] * 3, [1] * 3).pvalue.item() < 0.1


def test_a_few_constant_rows_are_certain_if_the_node_was_set_or_never_varies(compared):
    regimes = [Regime({0: 0.0}), Regime({0: 1.0})]
    assert compared([0] * 3, [1] * 3, regimes=regimes).z.item() == CERTAIN
    assert compared(*[[0] * 3] * 10, [1] * 3).z[:, 0].tolist() == [0] * 9 + [CERTAIN]


def test_missing_values_are_left_out(compared, rng):
    a, b = rng.normal(size=(60, 3)), rng.normal(1, size=(60, 3))
    b[30:, 1] = b[:, 2] = np.nan
    changes = compared(a, b)
    assert changes.z[0, 1] == pytest.approx(compared(a[:, 1], b[:30, 1]).z.item())
    assert np.isnan([changes.z[0, 2], changes.difference[0, 2], changes.stderr[0, 2]]).all()


def test_batches_are_compared_within(compared, rng):
    a = {"x": rng.normal(0, size=300), "y": rng.normal(50, size=20)}
    b = {"x": rng.normal(0, size=20), "y": rng.normal(50, size=300), "z": rng.normal(size=9)}
    same, shifted, apart = compared(a, b, {k: v + 2 for k, v in b.items()}, {"z": b["z"]}).z[:, 0]
    assert abs(same) < 3
    assert shifted > 7
    assert np.isnan(apart)


def test_one_pair_of_rows_in_each_batch_is_the_paired_test(compared, rng):
    a = rng.normal(0, 100, size=(6, 1, 50))
    b = a + rng.normal(1, size=a.shape)
    changes = compared(dict(enumerate(a)), dict(enumerate(b)))
    paired = stats.ttest_rel(b, a)
    np.testing.assert_allclose(changes.difference / changes.stderr, paired.statistic)
    # One batch that strays far costs degrees of freedom.
    assert (changes.pvalue > 0.995 * paired.pvalue).all()
    assert np.median(changes.pvalue / paired.pvalue) < 1.005


def test_one_row_for_each_regime(compared, rng):
    rows = rng.normal(size=(101, 1, 200))
    rows[1:6] += 20
    changes = compared(*rows)
    assert np.median(changes.stderr) == pytest.approx(np.sqrt(2), rel=0.1)
    assert (changes.pvalue[:5] < 1e-6).all()
    assert np.mean(changes.pvalue[5:] < 0.01) < 0.015
    assert np.isnan(compared(*rows[:2]).z).all()
    assert np.isnan(compared(*rows, test="student").z).all()


def test_few_rows_borrow_from_the_other_regimes(compared, rng):
    rows = rng.normal(size=(60, 4, 200))
    rows[1] += 10
    assert np.mean(compared(*rows).pvalue[0] < 1e-6) > 0.9
    assert np.mean(compared(*rows[:2]).pvalue < 1e-6) < 0.1


def test_a_noisy_group_does_not_borrow_too_little(compared, rng):
    rows = rng.normal(size=(60, 4, 2000))
    rows[0] *= 4
    assert_keeps_level(compared(*rows).pvalue)


@pytest.mark.parametrize("rows", [1, 4, 40])
@pytest.mark.parametrize("test", ["means", "distribution"])
def test_units_and_threads_do_not_matter(compared, rng, rows, test):
    samples = rng.exponential(size=(12, rows, 30)) + np.arange(12)[:, None, None] // 10 * 3
    expected = compared(*samples, test=test)
    assert (compared(*samples, test=test, threads=3).z == expected.z).all()
    for changed in (samples * 1e150, samples * 1e-150, samples + 1e9):
        changes = compared(*changed, test=test)
        np.testing.assert_allclose(changes.z, expected.z, atol=1e-3)
        np.testing.assert_allclose(changes.shape_z, expected.shape_z, atol=1e-3)
