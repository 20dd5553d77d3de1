"""How far the regimes' means stray from the fitted equations, beyond sampling error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.shifts import Shifts

_TAILS = 6  # Degrees of freedom of the residuals, so that a few missed arcs do not count.
_STEPS = 12
_EVIDENT = 12.0  # A squared z-score.


class Misfit(NamedTuple):
    """Two variances of a regime's residual mean.

    `drift` is there in every regime, as a share of the node's own noise: off-target effects, or
    day-to-day changes. `curvature` is a share of the squared effect that the parents pass on.
    """

    drift: float = 0.0
    curvature: float = 0.0

    def worth(self, nrows: np.ndarray) -> np.ndarray:
        """The number of rows whose mean would be as precise without drift."""
        return nrows / (1 + nrows * self.drift) if self.drift else nrows

    def inflation(self, shifts: Shifts) -> np.ndarray:
        """A column with the factor by which drift widens the error of each lever's comparison."""
        sizes, levers = shifts.sizes.clip(1), shifts.levers
        sampling = 1 / sizes[levers.base] + 1 / sizes[levers.moved]
        return np.sqrt(1 + 2 * self.drift / sampling)[:, None]

    def lever_z(self, shifts: Shifts) -> np.ndarray:
        """The levers' z-scores, less what drift could account for."""
        if not self.drift:
            return shifts.lever_z
        levers, measured = shifts.levers, slice(shifts.nmeasured)
        shift, sizes = shifts.shift[measured].T, shifts.sizes.clip(1)
        # The control drifts too, so the middle of all the regimes is the better baseline.
        beyond = np.abs(shift - np.median(shift, axis=0)) / np.sqrt(
            np.outer((1 / sizes + self.drift) * (1 + np.pi / 2 / len(sizes)), shifts.variance)
        )
        size = np.abs(shifts.lever_z)
        usual = np.minimum(size, beyond[levers.moved]) * (levers.base == 0)[:, None]
        return np.copysign(np.maximum(size / self.inflation(shifts), usual), shifts.lever_z)


def estimate_misfit(blocks: list[np.ndarray], start: Misfit) -> Misfit:
    """Fit the variance of the residual means by Fisher scoring under Student's t.

    Each block has three rows, in units of the sampling variance: the squared residuals, and what
    a drift and a curvature of 1 would add to their variance.
    """
    misfit = np.array(start)
    for _ in range(_STEPS):
        score, information = np.zeros(2), np.zeros((2, 2))
        for block in blocks:
            scaled = block / (1 + misfit @ block[1:])
            ratio, slopes = scaled[0], scaled[1:]
            score += slopes @ ((_TAILS + 1) * ratio / (_TAILS + ratio) - 1)
            information += np.einsum("an,bn->ab", slopes, slopes) * (_TAILS / (_TAILS + 3))
        free = (misfit > 0) | (score > np.sqrt(_EVIDENT * 2 * information.diagonal()))
        if not free.any():
            break
        step = np.zeros(2)
        step[free] = np.linalg.lstsq(information[np.ix_(free, free)], score[free], rcond=1e-30)[0]
        if step @ score < 0.5:
            break
        misfit = np.clip(misfit + step, misfit / 10, [np.inf, 1])
    return Misfit(*misfit.tolist())
