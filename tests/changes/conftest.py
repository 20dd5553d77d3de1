import numpy as np
import pytest

from knockdag.changes import compare_regimes
from knockdag.screen import CONTROL, ArrayRows, Group, Regime, Screen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def screen_of():
    """A screen from the control's rows and other regimes' rows; a dict holds rows by batch."""

    def make(*samples, regimes=None):
        regimes = regimes or [CONTROL, *(Regime([f"t{i}"]) for i in range(1, len(samples)))]
        parts = {
            Group(regime, batch): np.array(rows, dtype=float).reshape(len(rows), -1)
            for regime, sample in zip(regimes, samples, strict=True)
            for batch, rows in (sample if isinstance(sample, dict) else {None: sample}).items()
        }
        values = np.concatenate(list(parts.values()))
        codes = np.repeat(np.arange(len(parts)), [len(rows) for rows in parts.values()])
        return Screen.from_rows(range(values.shape[1]), list(parts), ArrayRows(values, codes))

    return make


@pytest.fixture
def compared(screen_of):
    """Every sample after the first against the first."""

    def compare(*samples, test="means", regimes=None, threads=1):
        screen = screen_of(*samples, regimes=regimes)
        base, *moved = screen.regimes
        return compare_regimes(screen, [base] * len(moved), moved, test, threads=threads)

    return compare
