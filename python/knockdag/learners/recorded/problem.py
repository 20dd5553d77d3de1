"""What every stage of `learn` works from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from knockdag.learners.recorded.scatter import Scatter
from knockdag.learners.recorded.shifts import Shifts
from knockdag.support.normal import z_for

# Below this many degrees of freedom, a regression may not claim less noise than its node has.
_ENOUGH_DF = 20
_NO_NOISE = 1e-11


@dataclass(frozen=True, eq=False)
class Problem:
    """The two kinds of evidence and the user's choices. Arcs are rows of (source, target)."""

    shifts: Shifts
    scatter: Scatter
    alpha: float
    known: np.ndarray
    forbidden: np.ndarray
    threads: int

    def price(self, narcs: int = 0) -> float:
        """The squared z-score that an arc needs, if `narcs` pairs are taken to be arcs."""
        varying = self.shifts.nnodes - np.count_nonzero(self.shifts.constant)
        return z_for(self.alpha, varying * (varying - 1) / 2 - narcs) ** 2

    def losses(self, within_df: np.ndarray) -> np.ndarray:
        """Each regression's degrees of freedom, and the bounds on its noise variance."""
        shifts = self.shifts
        usable = (shifts.counts > 0) & ~shifts.targeted[: shifts.nmeasured]
        df = np.maximum(within_df + usable.sum(axis=1) - 1, 1)
        # Means alone say little of the noise, but it cannot exceed the node's own variance.
        from_rows = (within_df >= _ENOUGH_DF / 2) | (shifts.variance_df < _ENOUGH_DF / 2)
        least = np.where(from_rows, _NO_NOISE, shifts.variance * np.minimum(_ENOUGH_DF / df, 1))
        if shifts.screen.exact:
            least = shifts.variance
        return np.column_stack([df, least, np.where(from_rows, np.inf, shifts.variance)])
