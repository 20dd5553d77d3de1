"""How far the regimes' means stray from the fitted equations, beyond sampling error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_TAILS = 6  # Degrees of freedom of the residuals, so that a few missed arcs do not count.
_STEPS = 12
_EVIDENT = 12.0  # A squared z-score.


class Misfit(NamedTuple):
    """Two variances of a regime's residual mean.

    `drift` is there in every regime, as a share of the node's variance: off-target effects, or
    day-to-day changes. `curvature` is a share of the squared effect that the parents pass on.
    """

    drift: float = 0.0
    curvature: float = 0.0


def estimate_misfit(
    squares: np.ndarray, sampling: np.ndarray, parts: np.ndarray, start: Misfit
) -> Misfit:
    """Fit `squares` ≈ `sampling` + misfit @ `parts` by Fisher scoring under Student's t."""
    misfit = np.array(start)
    for _ in range(_STEPS):
        variance = sampling + misfit @ parts
        ratio = squares / variance
        slopes = parts / variance
        score = slopes @ ((_TAILS + 1) * ratio / (_TAILS + ratio) - 1)
        information = slopes @ slopes.T * (_TAILS / (_TAILS + 3))
        free = (misfit > 0) | (score > np.sqrt(_EVIDENT * 2 * information.diagonal()))
        if not free.any():
            break
        step = np.zeros(2)
        step[free] = np.linalg.lstsq(information[np.ix_(free, free)], score[free], rcond=1e-30)[0]
        if step @ score < 0.5:
            break
        misfit = np.maximum(misfit + step, misfit / 10)
    return Misfit(*misfit.tolist())
