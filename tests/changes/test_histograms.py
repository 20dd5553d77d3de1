import itertools

import numpy as np
import pytest
from scipy import stats

from knockdag import _core
from knockdag.changes import compare_regimes
from knockdag.changes.histograms import Cells, chi_square_z, deviance
from knockdag.screen import CONTROL, ArrayRows, Group, Regime, Screen

MOVED = Regime("x")


def test_cells_agree_with_numpy():
    rng = np.random.default_rng(0)
    first, later = (
        np.column_stack([rng.normal(size=333), rng.integers(most, size=333) / 2]) for most in (3, 4)
    )
    later[0] = np.nan
    cells = Cells.of(first, {})
    codes, counts = cells.tally(later)
    assert cells.discrete.tolist() == [False, True]
    assert (codes[1:, 0] == np.searchsorted(cells.marks[0], later[1:, 0])).all()
    assert (codes[1:, 1] == 2 * later[1:, 1]).all()
    assert (counts[0] == np.bincount(codes[1:, 0])).all()
    assert cells.with_levels_of(later, counts).marks[1].tolist() == [0, 0.5, 1, 1.5]


def test_the_strongest_products_are_those_of_a_plain_search():
    signs = np.random.default_rng(0).choice([1, -1], (8, 64 * 40))
    columns = np.packbits(signs < 0, axis=1).view(np.uint64)

    def score(product):
        agreement = signs[0] * signs[1:][list(product)].prod(axis=0)
        return abs(agreement[: 64 * 3].mean()) - abs(agreement[64 * 3 :].mean())

    for order, product in enumerate(_core.strongest_products(columns, 3, 5), 1):
        best = max(map(score, itertools.combinations(range(7), order)))
        assert (len(product), score(product)) == (order, pytest.approx(best))


def test_a_large_table_gives_the_likelihood_ratio():
    table = np.array([[5200, 2900, 1900], [4900, 3000, 2100]])
    (statistic,), (df,) = deviance(table[:, None].astype(float))
    expected = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert (statistic, df) == (pytest.approx(expected.statistic, rel=0.02), expected.dof)


@pytest.mark.parametrize("sizes", [(1000, 1000), (16000, 1000), (30, 300)])
@pytest.mark.parametrize("shares", [[0.997, 0.003], [0.9, 0.09, 0.008, 0.002], [0.05] * 20])
def test_the_tail_is_on_the_safe_side(sizes, shares):
    rng = np.random.default_rng(0)
    tables = np.stack([rng.multinomial(size, shares, 20_000) for size in sizes])
    z = chi_square_z(*deviance(tables.astype(float)))
    assert (z > stats.norm.isf(0.0005)).sum() <= 30  # 20 are allowed on average.


def screen_of(first, second, **options):
    rows = ArrayRows(
        np.append(first, second)[:, None], np.repeat([0, 1], [len(first), len(second)])
    )
    return Screen(["y"], [Group(CONTROL), Group(MOVED)], rows=rows, **options)


def test_categories_change_where_the_mean_of_their_places_does_not():
    first, second = np.repeat([0.0, 1, 2], [50, 200, 50]), np.repeat([0.0, 1, 2], 100)
    screen = screen_of(first, second, categories={"y": ("red", "green", "blue")})
    changes = compare_regimes(screen, [CONTROL], [MOVED])
    assert changes.z > 7
    assert changes.difference == pytest.approx(1 / 3)


@pytest.mark.parametrize("test", ["means", "student", "distribution", stats.ks_2samp])
def test_every_test_allows_for_the_variance_between_runs(test):
    values = stats.norm.ppf(np.linspace(0.001, 0.999, 1000))
    plain = screen_of(values, values + 0.3)
    varying = screen_of(values, values + 0.3, run_variance=np.array([0.2**2]))
    assert compare_regimes(plain, [CONTROL], [MOVED], test).z > 4
    changes = compare_regimes(varying, [CONTROL], [MOVED], test)
    assert changes.stderr == pytest.approx(np.sqrt(2 * (values.var() / 999 + 0.2**2)))
    assert changes.z < 1.1
