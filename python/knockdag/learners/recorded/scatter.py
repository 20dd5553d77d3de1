"""The evidence within regimes: how rows scatter about the mean of their regime and batch."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, Lists
from knockdag.learners.recorded.shifts import Shifts
from knockdag.screen import Chunk, Moments

_BLOCK_ROWS = 4096
_CACHED_ROWS = 256
_AMPLE_ROWS = 30
_LEAST_SHARE = 0.2
_MANY_PRODUCTS = 2e9
_SAFE_NOISE = 1e-3

# The mean of each group, and the factor that standardises each column.
_Layout = tuple[np.ndarray, np.ndarray]


class Scatter:
    """One matrix for all the rows, and passes over the rows for what single nodes need.

    A missing value counts as its group's mean in `pooled`. Without rows everything is 0.
    """

    def __init__(self, shifts: Shifts, threads: int, *, precise: bool = False) -> None:
        """Unless `precise`, a large screen's products are taken in single precision."""
        self._screen, self._threads = shifts.screen, threads
        moments = self._screen.moments()
        self._own = shifts.targeted[: shifts.nmeasured][:, shifts.regime_of_group]
        self.pooled = np.zeros((shifts.nnodes, shifts.nnodes))
        self.df = self.targeted_df = self.nrows = np.zeros(shifts.nmeasured)
        self.has_gaps, self.mixed = False, np.zeros(len(moments), dtype=bool)
        sizes = self._screen.sizes()
        self._rounded = not precise and sizes.sum() * shifts.nmeasured**2 > _MANY_PRODUCTS
        self.has_rows = self._screen.has_rows and not self._screen.exact and sizes.max() > 1
        if not self.has_rows:
            return
        self.mixed = _mixed_groups(shifts, moments, sizes)
        unused = self.mixed | _incomplete_groups(moments, self._own, sizes * ~self.mixed)
        # Rows without a centre are passed over, like missing values.
        self._layout = np.where(unused[:, None], np.nan, moments.mean), 1 / shifts.unit
        df = (moments.count.T - 1).clip(0) * ~unused
        self.nrows = (moments.count.T * (~unused & ~self._own)).sum(axis=1)
        self.targeted_df = (df * self._own).sum(axis=1)
        self.df = df.sum(axis=1) - self.targeted_df
        self.has_gaps = bool((moments.count < sizes[:, None]).any())
        kind = np.float32 if self._rounded else np.float64
        summarise = functools.partial(_gram, self._layout, kind, threads)
        measured = slice(shifts.nmeasured)
        self.pooled[measured, measured] = self._screen.reduce_rows(summarise, operator.iadd)

    def is_too_rough(self, noise: np.ndarray) -> bool:
        """Whether rounding could show in residuals with these standardised variances."""
        varies = self.pooled.diagonal()[: len(noise)] > 0
        return self._rounded and bool((noise[varies] < _SAFE_NOISE).any())

    def targeted(self, candidates: Candidates) -> np.ndarray:
        """Each node's block over the rows in which it was a target."""
        if not self.targeted_df.any():
            return np.zeros(candidates.starts[-1])
        return self._blocks(self._own, candidates, complete=False)[0]

    def complete(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Each node's block over its other rows that have no gap in it, and their number."""
        return self._blocks(~self._own, candidates, complete=True)

    def influence(
        self, residuals: sparse.csr_array, slopes: sparse.csr_array, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each link, the rows' pulls on its slope: their squares, and their sum in each group.

        A row's pull is its residual in the target's equation times its weight in the slope. Both
        are combinations of the nodes: `residuals` by target, and `slopes` by link.
        """
        forms = residuals, slopes, target, ~self._own[target]
        summarise = functools.partial(_pulls, self._layout, forms, self._threads)
        both = self._screen.reduce_rows(summarise, operator.iadd)
        return both[:, 0], both[:, 1:]

    def _blocks(
        self, groups: np.ndarray, candidates: Candidates, complete: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        wanted = sparse.csr_array(groups)
        lists = (wanted.indptr, wanted.indices), candidates.lists
        summarise = functools.partial(_block_scatter, self._layout, lists, complete, self._threads)
        both = self._screen.reduce_rows(summarise, operator.iadd)
        return both[: -len(groups)], both[-len(groups) :]


def _mixed_groups(shifts: Shifts, moments: Moments, sizes: np.ndarray) -> np.ndarray:
    """The groups in which most nodes vary far more than usual, as if several conditions were mixed.

    A mixture correlates all that its conditions change, so its rows would suggest false links.
    """
    mixed, control = np.zeros(len(sizes), dtype=bool), shifts.regime_of_group == 0
    large = sizes >= _AMPLE_ROWS
    if (large & control).any():
        usual = moments.variance[large & control].max(axis=0)
        wide = np.flatnonzero(
            large & (2 * (moments.variance > 2 * usual).sum(axis=1) > (usual > 0).sum())
        )
        usual = np.median(moments.variance[large], axis=0) if len(wide) else usual
        mixed[wide] = 2 * (moments.variance[wide] > 2 * usual).sum(axis=1) > (usual > 0).sum()
    return mixed & ~control


def _incomplete_groups(moments: Moments, own: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The groups that lack a node other than their targets, if the rest have rows enough.

    With that node filled in, its children would seem linked to each other and to its parents.
    """
    varies = moments.variance.any(axis=0)
    incomplete = ((moments.count == 0) & ~own.T & varies).any(axis=1)
    df = (sizes - 1).clip(0)
    return incomplete & (df[~incomplete].sum() >= max(_LEAST_SHARE * df.sum(), _AMPLE_ROWS))


def _centred(layout: _Layout, threads: int, chunk: Chunk, step: int, kind: type) -> Iterator[Chunk]:
    """A chunk in standardised blocks, each of which overwrites the last."""
    buffer: np.ndarray = np.empty((min(len(chunk.groups), step), chunk.values.shape[1]), kind)
    for start in range(0, len(chunk.groups), step):
        values, groups = chunk.values[start : start + step], chunk.groups[start : start + step]
        _core.centre_rows(values, groups, *layout, buffer[: len(groups)], threads)
        yield Chunk(buffer[: len(groups)], groups)


def _gram(layout: _Layout, kind: type, threads: int, chunk: Chunk) -> np.ndarray:
    gram = np.zeros((chunk.values.shape[1],) * 2)
    for values, _ in _centred(layout, threads, chunk, _BLOCK_ROWS, kind):
        gram += values.T @ values
    return gram


def _pulls(layout: _Layout, forms: tuple, threads: int, chunk: Chunk) -> np.ndarray:
    residuals, slopes, target, counted = forms
    sums = np.zeros((len(target), 1 + counted.shape[1]))
    for values, groups in _centred(layout, threads, chunk, _CACHED_ROWS, np.float32):
        order = np.argsort(groups, kind="stable")
        columns, (present, starts) = values[order].T.copy(), np.unique(groups[order], True)
        pulls = slopes @ columns
        pulls *= (residuals @ columns)[target]
        sums[:, 1 + present] += np.add.reduceat(pulls, starts, axis=1) * counted[:, present]
        sums[:, 0] += (np.add.reduceat(pulls**2, starts, axis=1) * counted[:, present]).sum(axis=1)
    return sums


def _block_scatter(
    layout: _Layout,
    lists: tuple[Lists, Lists],
    complete: bool,
    threads: int,
    chunk: Chunk,
) -> np.ndarray:
    return np.concatenate(_core.block_scatter(*chunk, *layout, *lists, complete, threads))
