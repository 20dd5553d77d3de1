"""Whole numbers that name categories, and those that count."""

import functools
from collections import Counter

import numpy as np
import pytest

import knockdag as kd
from knockdag.effects.numbered import (
    MOST_CATEGORIES,
    Tally,
    whole_number_categories,
    with_categories,
)


def tally_of(values):
    return Tally.of(values, np.ones(len(values), bool), np.arange(values.shape[1]))


def are_categories(values):
    return whole_number_categories(tally_of(values))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nparts", [1, 7])
def test_tallies_agree_with_a_counter(nparts, dtype):
    rng = np.random.default_rng(0)
    odd = [-64, -0.0, 0, 64, 128, 1e30, np.nan], [0.25, 0.5, 3], [np.nan], range(32), range(33)
    columns = [*(rng.choice(some, 600) for some in odd), np.append(np.arange(599), 0.5)]
    values = np.transpose(columns).astype(dtype)
    tally = functools.reduce(Tally.merged, map(tally_of, np.array_split(values, nparts)))
    assert tally.whole.tolist() == [True, False, True, True, True, False]
    assert (tally.nlevels[4:] > MOST_CATEGORIES).all()
    for place, column in enumerate(values.T[:4]):
        own = tally.column == place
        expected = sorted(Counter(column[~np.isnan(column)].tolist()).items())
        assert list(zip(tally.value[own], tally.nrows[own], strict=True)) == expected


@pytest.mark.parametrize("nrows", [30, 1000, 20_000])
def test_counts_are_not_taken_for_categories(nrows):
    rng = np.random.default_rng(nrows)
    means = np.exp(rng.normal(-1, 2, 200))
    counts = np.hstack(
        [rng.poisson(means, (nrows, 200)), rng.poisson(means * rng.gamma(2, 0.5, (nrows, 200)))]
    )
    assert not are_categories(counts.astype(float)).any()


def test_categories_are_found_among_counts_and_quantities():
    rng = np.random.default_rng(0)
    columns = [rng.choice([3, 10, 11], 800), *rng.poisson(2, (4, 800)), rng.normal(size=800)]
    assert are_categories(np.transpose(columns)).tolist() == [True] + [False] * 5


@pytest.mark.parametrize("rare", [1, 10, 70])
def test_one_rare_category_makes_no_count(rare):
    column = np.repeat([0.0, 1, 2, 3], [400, 330, 300, rare])
    assert are_categories(column[:, None]).all()


def test_the_order_of_a_large_table_chooses_no_categories():
    rng = np.random.default_rng(0)
    values = rng.poisson(0.5, (3000, 1500)).astype(np.float32)
    values[:, 0] = np.arange(3000) % 2  # Every other row would show one value,
    values[:, 1] = rng.integers(3, size=3000)
    values[1001, 1] = 0.5  # and not this one.
    for rows in (np.arange(3000), np.roll(np.arange(3000), 1)):
        screen = kd.read_screen(values[rows], [set()] * 3000)
        assert with_categories(screen).categories == {0: (0, 1)}
