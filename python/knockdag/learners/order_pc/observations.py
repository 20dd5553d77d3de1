"""Observed rows as a correlation matrix in causal order, and the Fisher-Z test on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.normal import z_for
from knockdag.support.resources import require_memory

_LEAST_ROWS = 4
_VALUES_PER_STRIP = 1 << 22
_LEAST_VARIANCE = 1e-12  # With less left, a node is a linear function of the others.
_SURE = 1 - _LEAST_VARIANCE


@dataclass(frozen=True, eq=False)
class Observations:
    """Variable i is the i-th node of the causal order."""

    correlation: np.ndarray
    sd: np.ndarray
    nrows: int

    @classmethod
    def of(cls, values: np.ndarray, nodes: Sequence[Node], order: np.ndarray) -> Observations:
        nrows, nnodes = values.shape
        if nrows < _LEAST_ROWS:
            raise InputError(
                f"there are too few rows: {nrows}; the Fisher-Z test needs at least {_LEAST_ROWS}"
            )
        require_memory(24 * nnodes**2, f"Order-PC on {nnodes:,} nodes", "use fewer nodes")
        low, high = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
        for faulty, fault in (
            (~(np.isfinite(low) & np.isfinite(high)), "NaN or infinity in {}; remove those rows"),
            (low == high, "a constant column for {}, which no test can use; leave it out"),
        ):
            if faulty.any():
                names = listed(nodes[column] for column in np.flatnonzero(faulty).tolist())
                raise InputError("data has " + fault.format(names))

        # Centred and scaled first, so that the squares neither cancel, overflow nor vanish.
        mean, spread = values.mean(axis=0, dtype=float)[order], (high - low)[order]
        scatter = np.zeros((nnodes, nnodes))
        step = max(_VALUES_PER_STRIP // nnodes, nnodes // 2)
        for start in range(0, nrows, step):
            strip = values[start : start + step].take(order, axis=1).astype(float, copy=False)
            strip -= mean
            strip /= spread
            scatter += strip.T @ strip
        length = np.sqrt(scatter.diagonal())
        scatter /= length
        scatter /= length[:, None]
        return cls(scatter.clip(-1, 1, out=scatter), length / np.sqrt(nrows) * spread, nrows)

    @property
    def max_size(self) -> int:
        """The most nodes that a test can be given."""
        return self.nrows - _LEAST_ROWS

    def critical(self, alpha: float, max_size: int) -> np.ndarray:
        """For each size of set, the largest partial correlation that passes for independence."""
        return np.tanh(z_for(alpha) / np.sqrt(self.nrows - 3 - np.arange(max_size + 1)))

    def regress(self, targets: np.ndarray, sizes: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Regress each target on its run of `nodes`, of the length in `sizes`.

        Returns three rows with a column for each of `nodes`: the Fisher-Z statistic given the rest
        of its run, the slope, and half its 95% interval. They are NaN where they are undefined.
        """
        slope, partial = _core.regress_groups(self.correlation, targets, sizes, nodes)
        return self._figures(slope, partial, nodes, targets.repeat(sizes), sizes.repeat(sizes))

    def beside_parents(self, target: int, parents: np.ndarray, critical: float) -> np.ndarray:
        """The rows of `regress` for each earlier node, given the target's other parents.

        Nodes that pass `critical` are taken for parents too, the clearest first.
        """
        correlation = self.correlation[: target + 1, : target + 1]
        members, factor = list[int](), np.zeros((0, target + 1))  # Rows of Cholesky's factor.
        variance, covariance = np.ones(target + 1), correlation[target].copy()
        waiting = parents.tolist()
        while True:
            for node in waiting:
                if variance[node] > _LEAST_VARIANCE and len(members) < self.max_size:
                    row = (correlation[node] - factor[:, node] @ factor) / np.sqrt(variance[node])
                    variance -= row * row
                    covariance -= row * row[target]
                    members, factor = [*members, node], np.vstack([factor, row])
            left = np.where(variance > _LEAST_VARIANCE, variance, np.nan)
            partial = (covariance / np.sqrt(left * left[target]))[:target].clip(-_SURE, _SURE)
            strength = np.nan_to_num(abs(partial))
            passing = np.tanh(critical / np.sqrt(self.nrows - 3 - len(members)))
            if len(members) == self.max_size or strength.max(initial=0) <= passing:
                break
            waiting = [strength.argmax()]
        slope, size = (covariance / left)[:target], np.full(target, len(members) + 1)
        figures = self._figures(slope, partial, np.arange(target), target, size)
        taken = np.array(members, int)
        figures[:, taken] = self.regress(np.array([target]), np.array([len(taken)]), taken)
        return figures

    def _figures(
        self,
        slope: np.ndarray,
        partial: np.ndarray,
        source: np.ndarray,
        target: np.ndarray | int,
        size: np.ndarray,
    ) -> np.ndarray:
        df = np.where(size - 1 <= self.max_size, self.nrows - size - 1.0, np.nan)
        slope = slope * self.sd[target] / self.sd[source]
        distinct, which = np.unique(df, return_inverse=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            stderr = abs(slope / partial) * np.sqrt((1 - partial**2) / df)
        statistic = abs(np.arctanh(partial)) * np.sqrt(df - 1)
        return np.stack([statistic, slope, special.stdtrit(distinct, 0.975)[which] * stderr])
