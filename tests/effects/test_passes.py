"""The core's passes over rows, against numpy."""

import numpy as np
import pytest
from scipy import sparse

import knockdag as kd
from knockdag.effects.cleaning import Cleaning
from knockdag.effects.layout import indicators
from knockdag.effects.passes import Summation, survey
from knockdag.screen import CONTROL, ArrayRows, Group, Screen


def screen_of(values):
    rows = ArrayRows(values, np.zeros(values.shape[0], int))
    return Screen(range(values.shape[1]), [Group(CONTROL)], rows=rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tallies_of_more_small_counts_than_sixteen_bits_hold(dtype):
    rng, nrows = np.random.default_rng(0), 70_000
    odd = rng.choice([0, 1, 15, 16, 1.25, -0.25, -3, 2**23 + 1], nrows)
    values = np.column_stack([np.ones(nrows), rng.poisson(9, nrows), odd])
    screen, kept = screen_of(sparse.csr_array(values, dtype=dtype)), np.ones(nrows, bool)
    found, totals, _ = survey(screen, Cleaning.none(np.arange(3), nrows), kept, np.r_[0, 1, 1], 1)
    np.testing.assert_array_equal(found.nonzero, np.count_nonzero(values, axis=0))
    np.testing.assert_array_equal(found.fractional, np.count_nonzero(values % 1, axis=0))
    np.testing.assert_allclose(found.squares, (values**2).sum(axis=0))
    np.testing.assert_array_equal(totals, values @ [[1, 0], [0, 1], [0, 1]])


def test_pieces_that_wait_for_a_large_table_are_all_summed():
    rng, nrows = np.random.default_rng(0), 500
    values, weight, factor = rng.poisson(0.5, (nrows, 7)), rng.random(nrows), rng.random(nrows)
    sets, scaled = indicators(rng.integers(-1, 60, nrows), 60), np.arange(7) % 2

    def pieces(block):
        return ((piece.rows, piece.values) for piece in block.pieces(100))

    job = Summation(pieces, [sets], [2], weight, factor, scaled, np.zeros(7), 2)
    (found,) = job.over(screen_of(sparse.csr_array(values)))
    values = values * np.where(scaled, factor[:, None], 1)
    np.testing.assert_allclose(found, [sets.T @ (weight[:, None] * values**k) for k in (1, 2)])


@pytest.mark.parametrize("copies", [1, 2])
def test_sparse_rows_may_be_unsorted_and_hold_duplicates(copies):
    counts = np.random.default_rng(0).poisson(3, (200, 6)) * 2.0
    data = np.tile(counts[:, ::-1] / copies, copies).ravel()
    ends = np.tile(np.arange(6)[::-1], 200 * copies), np.arange(201) * 6 * copies
    targets = [set(), {0}] * 100
    found, wanted = (kd.effects(x, targets) for x in (sparse.csr_array((data, *ends)), counts))
    np.testing.assert_allclose(found.statistic, wanted.statistic)
