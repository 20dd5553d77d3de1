"""The experiments of one round, as they are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.screen import Group, Regime

# A regime, and the number of rows to draw from it in one run.
Experiment: TypeAlias = tuple[Regime, int]

# For one regime, in units of `nsamples`. A discrete source has no longer step to fall back on.
MOST_ROWS, _MOST_DISCRETE_ROWS = 16, 64


class Limits(NamedTuple):
    """Which nodes can be set, and how many of them beside the source."""

    settable: np.ndarray
    most_held: int

    def allow(self, places: Sequence[int]) -> bool:
        return len(places) <= self.most_held + 1 and bool(self.settable[list(places)].all())


class Round:
    """The rows that each regime is to gain. Asking twice for the same rows adds them once."""

    def __init__(self, cache: ContrastCache, nsamples: int) -> None:
        self._cache, self.nsamples = cache, nsamples
        self._rows: dict[Regime, int] = {}
        # Where runs vary, each `nsamples` costs an experiment, and time for a trend to grow.
        self.varies = cache.screen.run_variance is not None
        self.most_discrete_rows = (MOST_ROWS if self.varies else _MOST_DISCRETE_ROWS) * nsamples

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, regime: Regime, nrows: int) -> None:
        self._rows[regime] = max(nrows, self._rows.get(regime, 0))

    def run_once(self, regime: Regime) -> bool:
        """Run a regime, unless it was run before."""
        if new := self._cache.screen.position(Group(regime)) is None:
            self.add(regime, self.nsamples)
        return new

    def top_up(self, regime: Regime, total: float) -> bool:
        """Bring a regime to this many rows, unless it lacks less than a run's."""
        if (more := int(total - self._cache.rows.get(regime, 0))) >= self.nsamples:
            self.add(regime, more)
        return more >= self.nsamples

    def experiments(self) -> list[Experiment]:
        return list(self._rows.items())
