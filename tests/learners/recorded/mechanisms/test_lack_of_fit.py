"""Curves, and the lines that only look bent from their effects' side."""

import numpy as np
import pytest

from benchmarks.screens_mixed import mixed
from knockdag.learners.recorded.mechanisms.lack_of_fit import Lines


def lines_of(rows, edges):
    rows = np.array(rows)
    return Lines.of(rows, np.ones(rows.shape, bool), *np.transpose(edges))


@pytest.mark.parametrize("noise", ["exponential", "uniform"])
def test_a_chain_of_lines_that_is_read_backwards_is_no_curve(noise):
    own = getattr(np.random.default_rng(0), noise)(size=(3, 2000)) * [[1], [0.6], [0.6]]
    lines = lines_of(own.cumsum(axis=0), [(2, 1), (1, 0)])
    assert lines.lack_of_fit()[0] > 0.05
    assert lines.lack_as_a_cause(0, keep_parents=True) > 0.05
    assert lines.lack_as_a_cause(0, keep_parents=False) < 0


@pytest.mark.parametrize("curve", [np.square, np.exp, lambda x: np.tanh(2 * x), np.abs])
def test_a_curve_is_one_from_either_side(curve):
    cause, noise = np.random.default_rng(0).normal(size=(2, 2000))
    lines = lines_of([cause, curve(cause) + 0.3 * noise], [(0, 1)])
    assert lines.lack_as_a_cause(1, keep_parents=False) > 0.1


@pytest.mark.parametrize("seed", [32, 119, 202, 253])
def test_linear_screens_with_skewed_noise_stay_linear(seed):
    assert mixed(seed).learning()().mechanisms is None
