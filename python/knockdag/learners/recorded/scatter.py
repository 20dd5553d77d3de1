"""The evidence within regimes: how rows scatter about the mean of their regime and batch."""

from __future__ import annotations

import functools
import operator

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, Lists
from knockdag.learners.recorded.shifts import Shifts
from knockdag.screen import Chunk

_BLOCK_ROWS = 2048


class Scatter:
    """One matrix for all the rows, and passes over the rows for what single nodes need.

    A missing value counts as its group's mean in `pooled`. Without rows everything is 0.
    """

    def __init__(self, shifts: Shifts, threads: int) -> None:
        self._screen, self._threads = shifts.screen, threads
        moments = self._screen.moments()
        self._layout = np.ascontiguousarray(moments.mean), 1 / shifts.unit
        self._own = shifts.targeted[: shifts.nmeasured][:, shifts.regime_of_group]
        self.pooled = np.zeros((shifts.nnodes, shifts.nnodes))
        self.df = self.targeted_df = np.zeros(shifts.nmeasured)
        self.has_gaps = False
        sizes = self._screen.sizes()
        self.has_rows = self._screen.has_rows and not self._screen.exact and sizes.max() > 1
        if not self.has_rows:
            return
        df = (moments.count.T - 1).clip(0)
        self.targeted_df = (df * self._own).sum(axis=1)
        self.df = df.sum(axis=1) - self.targeted_df
        self.has_gaps = bool((moments.count < sizes[:, None]).any())
        summarise = functools.partial(_gram, self._layout, threads)
        measured = slice(shifts.nmeasured)
        self.pooled[measured, measured] = self._screen.reduce_rows(summarise, operator.iadd)

    def targeted(self, candidates: Candidates) -> np.ndarray:
        """Each node's block over the rows in which it was a target."""
        if not self.targeted_df.any():
            return np.zeros(candidates.starts[-1])
        return self._blocks(self._own, candidates, complete=False)[0]

    def complete(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray]:
        """Each node's block over its other rows that have no gap in it, and their number."""
        return self._blocks(~self._own, candidates, complete=True)

    def _blocks(
        self, groups: np.ndarray, candidates: Candidates, complete: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        wanted = sparse.csr_array(groups)
        lists = (wanted.indptr, wanted.indices), candidates.lists
        summarise = functools.partial(_block_scatter, self._layout, lists, complete, self._threads)
        both = self._screen.reduce_rows(summarise, operator.iadd)
        return both[: -len(groups)], both[-len(groups) :]


def _gram(layout: tuple[np.ndarray, np.ndarray], threads: int, chunk: Chunk) -> np.ndarray:
    nrows, ncolumns = chunk.values.shape
    gram = np.zeros((ncolumns, ncolumns))
    buffer = np.empty((min(nrows, _BLOCK_ROWS), ncolumns))
    for start in range(0, nrows, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        centred = buffer[: len(chunk.groups[rows])]
        _core.centre_rows(chunk.values[rows], chunk.groups[rows], *layout, centred, threads)
        gram += centred.T @ centred
    return gram


def _block_scatter(
    layout: tuple[np.ndarray, np.ndarray],
    lists: tuple[Lists, Lists],
    complete: bool,
    threads: int,
    chunk: Chunk,
) -> np.ndarray:
    return np.concatenate(_core.block_scatter(*chunk, *layout, *lists, complete, threads))
