"""What the regimes' means are worth as evidence, given the equations fitted so far."""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.fit import BetweenEvidence, Fit
from knockdag.learners.recorded.misfit import Misfit, estimate_misfit
from knockdag.learners.recorded.problem import Problem

_STANDS_OUT = 3.5  # A z-score.
_BLOCK_VALUES = 1 << 15


class Means:
    """Keeps the signal in the shifts, the weights of the means and the misfit up to date."""

    def __init__(self, problem: Problem, misfit: Misfit) -> None:
        self._shifts = shifts = problem.shifts
        self._has_gaps = problem.scatter.has_gaps
        self._rows = shifts.counts * ~shifts.targeted[: shifts.nmeasured]
        self.misfit, self.weights = misfit, misfit.worth(self._rows)
        self.signal, self._observed = shifts.signal, shifts.signal != 0

    @property
    def evidence(self) -> BetweenEvidence:
        return BetweenEvidence(self.signal, self.weights)

    @property
    def shares(self) -> np.ndarray:
        """The weights, scaled to a sum of 1 for each node."""
        return self.weights / self.weights.sum(axis=1, keepdims=True).clip(1e-300)

    def update(self, fit: Fit) -> None:
        if fit.has_false_slopes:
            self._predict_signal(fit)
        self._reweigh(fit)

    def _predict_signal(self, fit: Fit) -> None:
        """Take for signal what the equations pass on from the targets, and clear departures.

        Many shifts are real but too small to see alone. Counted as noise, they would make a
        confounded link look like a cause.
        """
        shifts, (offsets, sources) = self._shifts, fit.candidates.lists
        effects, shares, self.signal = fit.effect * fit.selected, self.shares, shifts.signal.copy()
        precision = self.misfit.worth(shifts.counts)
        for node in np.argsort(fit.candidates.rank[: shifts.nmeasured]).tolist():
            terms = slice(offsets[node], offsets[node + 1])
            expected = effects[terms] @ self.signal[sources[terms]]
            rest = shifts.shift[node] - expected
            rest -= rest @ shares[node]
            stands_out = rest**2 * precision[node] > _STANDS_OUT**2 * shifts.variance[node]
            self._observed[node] = stands_out | shifts.targeted[node]
            self.signal[node] = expected + rest * self._observed[node]

    def _reweigh(self, fit: Fit) -> None:
        """Weigh each mean by what sampling and the misfit leave of its precision."""
        steepest = np.maximum(fit.effect**2, (fit.effect + fit.bias) ** 2) * fit.selected
        passed_on = fit.equations(steepest) @ self.signal**2
        variance = self._residual_variance(fit)
        step = 1 + _BLOCK_VALUES // variance.shape[1]
        blocks = [slice(start, start + step) for start in range(0, len(variance), step)]
        samples = []
        for nodes in blocks:
            rows, free = self._rows[nodes], 1 - fit.leverages[nodes]
            usable = (rows > 0) & (free > 0.1) & ~self._shifts.constant[nodes, None]
            precision = usable * rows / variance[nodes]
            squares = fit.residuals[nodes] ** 2 / free.clip(0.1)
            parts = squares, fit.noise[nodes, None], passed_on[nodes]
            samples.append(np.array([(part * precision).ravel() for part in parts], np.float32))
        drift, curvature = self.misfit = estimate_misfit(samples, self.misfit)
        for nodes in blocks:
            rows, noise = self._rows[nodes], fit.noise[nodes, None]
            stray = drift * noise + curvature * passed_on[nodes]
            variance[nodes] = rows * noise / (variance[nodes] + rows * stray)
        self.weights = variance

    def _residual_variance(self, fit: Fit) -> np.ndarray:
        """Of one row. A shift that was taken as observed brings its own sampling error."""
        shifts, effect = self._shifts, fit.effect * fit.selected
        variance = np.pad(shifts.variance, (0, shifts.nnodes - shifts.nmeasured))
        loose = np.where(fit.is_link, fit.bias, effect) ** 2 * variance[fit.candidates.source]
        total = fit.equations(loose) @ self._observed
        total += fit.noise[:, None]
        if self._has_gaps:
            # Means over different rows do not cancel each other's noise.
            gaps = np.zeros(shifts.shift.shape)
            gaps[: shifts.nmeasured] = (shifts.sizes / shifts.counts.clip(1) - 1).clip(0)
            gaps *= variance[:, None]
            total += gaps[: shifts.nmeasured] + fit.equations(effect**2) @ gaps
        return total

    def leftover_z(self, fit: Fit) -> np.ndarray:
        """Measured sources × targets: how clearly a source's signal shows in the residuals."""
        signal = self.signal[: self._shifts.nmeasured]
        signal = signal - np.median(signal, axis=1, keepdims=True)
        spread = np.sqrt(signal**2 @ self.weights.T * fit.noise).clip(1e-100)
        return np.abs(signal @ (fit.residuals * self.weights).T) / spread
