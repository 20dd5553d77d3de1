"""The evidence within regimes: how rows scatter about their fitted means."""

from __future__ import annotations

import functools
import operator

import numpy as np

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, Lists, as_lists
from knockdag.learners.recorded.means import Means
from knockdag.screen import Chunk

_BLOCK_ROWS = 4096
_MANY_PRODUCTS = 2e9
_SAFE_NOISE = 1e-3


class Scatter:
    """One matrix for all the rows, in units of each node's spread within regimes."""

    def __init__(
        self, means: Means, threads: int, nodes: np.ndarray | None = None, *, precise: bool = False
    ) -> None:
        """`means` are those of `nodes`, if these are given, and otherwise those of all the nodes.

        Unless `precise`, a large screen's products are taken in single precision.
        """
        shifts, nnodes = means.shifts, means.nmeasured
        rows, nodes = shifts.residuals, np.arange(nnodes) if nodes is None else nodes
        assert rows is not None
        self._threads, self._nunits = threads, means.nunits
        self._rounded = not precise and shifts.nrows.sum() * nnodes**2 > _MANY_PRODUCTS
        factors = np.ones(len(shifts.nodes))
        factors[nodes] = 1 / means.scale
        self._reduce = functools.partial(rows.reduce, columns=nodes, single=self._rounded)
        gram = self._reduce(_gram, _summed, factors=factors)
        self.pooled: np.ndarray = gram.astype(float, copy=False)
        if np.ndim(gaps := rows.gap_scatter):
            self.pooled += (gaps * np.outer(factors, factors))[np.ix_(nodes, nodes)]
        self.recorded = (1 - rows.gap_shares[nodes]).clip(0.01)  # Each node's share of the rows.
        self.df = float(shifts.residual_df)
        _undo_closure(self.pooled, shifts.is_count[nodes])
        self.spread = np.sqrt(self.pooled.diagonal() / self.df)
        self.varies = ~means.constant & (self.spread > 0)
        inverse = self.varies / np.where(self.varies, self.spread, 1)
        self.pooled *= inverse
        self.pooled *= inverse[:, None]
        factors[nodes] *= inverse
        self._factors = factors
        measured = means.own_node < nnodes
        node, unit = means.own_node[measured], means.own_unit[measured]
        self.own_units = as_lists(node, unit, nnodes)
        # Where effects add up, no row belongs to one unit.
        unit_df = (shifts.nrows - 1).clip(0) * (not shifts.additive)
        self.targeted_df = np.bincount(node, unit_df[unit], nnodes)

    def is_too_rough(self, noise: np.ndarray) -> bool:
        """Whether rounding could show in residuals with these variances."""
        return self._rounded and bool((noise[self.varies] < _SAFE_NOISE).any())

    def targeted(self, candidates: Candidates) -> np.ndarray:
        """Each node's block over the rows in which it was a target."""
        if not self.targeted_df.any():
            return np.zeros(candidates.starts[-1])
        layout = self._nunits, self.own_units, candidates.lists
        visit = functools.partial(_blocks, layout, self._threads)
        return self._reduce(visit, operator.iadd, factors=self._factors, units=self.own_units[1])


def _undo_closure(scatter: np.ndarray, is_count: np.ndarray) -> None:
    """Dividing counts by their total gives every pair of fold changes one negative covariance."""
    weights = np.where(is_count & (scatter.diagonal() > 0), 1 / scatter.diagonal().clip(1e-100), 0)
    pairs = weights.sum() ** 2 - weights @ weights
    shared = weights @ scatter @ weights - weights.sum()
    if pairs > 0 and shared < 0:
        scatter -= shared / pairs * np.outer(weights > 0, weights > 0)


def _gram(chunk: Chunk) -> np.ndarray:
    starts = range(0, max(len(chunk.groups), 1), _BLOCK_ROWS)
    blocks = (chunk.values[start : start + _BLOCK_ROWS] for start in starts)
    return functools.reduce(_summed, (block.T @ block for block in blocks))


def _summed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In double precision, and in place if `left` has that."""
    return operator.iadd(left.astype(float, copy=False), right)


def _blocks(layout: tuple[int, Lists, Lists], threads: int, chunk: Chunk) -> np.ndarray:
    return _core.block_scatter(chunk.values, chunk.groups, *layout, threads)
