"""Measurement noise, which makes every slope within regimes smaller than the effect behind it.

No one edge need show that. All of them together do.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from knockdag import _core

if TYPE_CHECKING:
    from knockdag.learners.recorded.hyperparameters import Slab
    from knockdag.learners.recorded.posterior import WeighedPairs

_SIZES = np.array([0, 0.05, 0.1, 0.2, 0.35, 0.6])
_PRIOR = np.array([0.95, *[0.01] * 5])
_OTHER_EFFECT = 0.05  # The share of the arcs whose effect has nothing to do with their slope.


class Attenuation(NamedTuple):
    """An effect exceeds its slope by the share `size`, give or take as much."""

    size: float = 0.0
    chance: float = 0.0  # That there is any.

    @property
    def is_likely(self) -> bool:
        return self.chance > 0.5

    def effects(self, slope: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the effects behind these slopes."""
        return slope * (1 + self.size), variance * (1 + self.size) ** 2 + (self.size * slope) ** 2


def fit_attenuation(
    slope: np.ndarray, variance: np.ndarray, arcs: WeighedPairs, slab: Slab
) -> Attenuation:
    """From some arcs, and the slopes of their edges."""
    score, information = arcs.score, arcs.information
    # Not the arcs' own `slab_bayes`, of which rival parents have taken their share.
    logs, other = np.log(_PRIOR), _core.slab_log_bayes(slab, score, information)
    for place, size in enumerate(_SIZES):
        effects = Attenuation(size).effects(slope, variance)
        bayes = _core.normal_log_bayes(*effects, score, information)
        logs[place] += np.logaddexp(bayes - other, np.log(_OTHER_EFFECT)).sum()
    posterior = special.softmax(logs)
    return Attenuation(float(posterior @ _SIZES), float(1 - posterior[0]))
