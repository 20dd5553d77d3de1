"""How far correlation within regimes can be trusted, learned from the links that can be checked.

A link is a pair that stays correlated within regimes. Where regimes moved its source, they show
whether it is a cause. Those links teach what the others are likely to be.
"""

from __future__ import annotations

import numpy as np
from scipy import special

_STEPS = 12
_SCEPTICAL = (-2.0, -5.0)  # The first two weights: even odds at a partial correlation of 0.17.
_CLEAR_EFFECT, _FEWEST_CLEAR = 5.0, 20
# Before any check, a link is taken for a cause about nineteen times in twenty.
_PRIOR_LOGIT, _PRIOR_PRECISION = -3.0, 0.4


def surprise_of_effects(
    slope: np.ndarray, effect: np.ndarray, stderr: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """What each link pays as a biased cause, for an effect unlike those of the clear ones.

    Measurement noise shrinks all slopes by much the same factor. `variance` is that of the wide
    prior about the slope, which keeps a tenth of the weight.
    """
    clear = np.abs(effect) > _CLEAR_EFFECT * stderr
    if np.count_nonzero(clear) < _FEWEST_CLEAR:
        return np.zeros(len(slope))
    low, usual, high = np.quantile(effect[clear] / slope[clear], [0.1, 0.5, 0.9])
    narrow = stderr**2 + (slope * (high - low) / 2) ** 2
    wide = stderr**2 + variance
    ratio = (effect - slope) ** 2 / wide - (effect - usual * slope) ** 2 / narrow
    return -2 * np.logaddexp(np.log(0.1), np.log(0.9) + (ratio + np.log(wide / narrow)) / 2)


class Trust:
    """Two logistic models: whether a link is confounded, and if not, whether it is biased."""

    def __init__(self, nfeatures: int) -> None:
        self._prior = np.zeros(nfeatures)
        self._prior[0] = _PRIOR_LOGIT
        self._weights = np.array([self._prior / 2, self._prior / 2])

    def doubt_weak_links(self) -> None:
        """Start again from the view that weak links are confounded.

        False links prop each other up in the means, so learning from a trusting start is slow.
        """
        self._weights[0] = 0
        self._weights[0, :2] = _SCEPTICAL

    def prices(self, features: np.ndarray) -> np.ndarray:
        """Minus twice the log-probability of each role but the first, for each link."""
        confounded, biased = self._weights @ features.T
        real = special.log_expit(-confounded)
        roles = (
            real + special.log_expit(-biased),
            special.log_expit(confounded),
            real + special.log_expit(biased),
        )
        return -2 * np.column_stack(roles)

    def update(self, features: np.ndarray, costs: np.ndarray) -> None:
        """Learn from the links' costs in those roles, before `prices`, by EM."""
        checked = np.abs(costs[:, 0] - costs[:, 1]) > 0.5
        features, costs = features[checked], costs[checked]
        for _ in range(_STEPS):
            chances = special.softmax(-(costs + self.prices(features)) / 2, axis=1)
            cause, confounded, biased = chances.T
            step = self._step(0, features, confounded, np.ones(len(costs)))
            if step + self._step(1, features, biased, cause + biased) < 0.02:
                break

    def _step(self, model: int, features: np.ndarray, yes: np.ndarray, trials: np.ndarray) -> float:
        weights = self._weights[model]
        chance = special.expit(features @ weights)
        slope = features.T @ (yes - trials * chance) - _PRIOR_PRECISION * (weights - self._prior)
        curve = (features.T * (trials * chance * (1 - chance))) @ features
        step = np.linalg.solve(curve + _PRIOR_PRECISION * np.eye(len(weights)), slope)
        size = float(np.abs(step).max())
        weights += step / max(size, 1)
        return size
