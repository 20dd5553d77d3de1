"""When a regression weight that was not significant shows that there is no arc."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.contrasts import DOUBT_Z
from knockdag.support.normal import Z_95

# In standard deviations. With few rows only large weights are found, so their median is capped.
_MOST_USUAL_WEIGHT = 0.25
_HIDDEN_SHARE = 0.03  # Of the arcs; `absent` promises at most 5%.
_PRIOR_ARCS = 10  # A few strong arcs are taken to speak for a small graph.


class Absence(NamedTuple):
    """A pair is absent if its |z| is below `most_z` and its interval ends below `usual_weight`."""

    usual_weight: float
    most_z: float

    @classmethod
    def fitted(cls, z: np.ndarray, stderr: np.ndarray, critical: float) -> Absence:
        """From the pairs' |z| and errors, where chance alone hardly ever reaches `critical`."""
        found = z > critical
        if not found.any():
            return cls(_MOST_USUAL_WEIGHT, DOUBT_Z)
        usual = min(float(np.median(z[found] * stderr[found])), _MOST_USUAL_WEIGHT)
        # Arcs are taken to lie as densely near a z of zero as they do just above the critical one.
        margins = np.append(0, np.sort(z[found]) - critical)
        hidden = _HIDDEN_SHARE * (len(margins) + _PRIOR_ARCS)
        return cls(usual, min(float(np.interp(hidden, range(len(margins)), margins)), DOUBT_Z))

    def holds(self, z: np.ndarray, stderr: np.ndarray) -> np.ndarray:
        """False where either is NaN."""
        return (z < self.most_z) & ((z + Z_95) * stderr < self.usual_weight)
