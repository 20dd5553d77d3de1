"""From rows as they are stored to the values that are summed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.screen import Block
from knockdag.screen.rows import dense_floats

# A copy of this many values stays in the cache, and is small beside the data.
COPIED_VALUES = 1 << 19


@dataclass(frozen=True, eq=False)
class Cleaning:
    """Chooses columns of a block, takes logarithms, and puts `fill` where values are `missing`.

    `floor` is NaN for a column that keeps its scale, and otherwise the least value whose logarithm
    is taken. `missing` is a CSR matrix of all rows × these columns.
    """

    columns: np.ndarray
    floor: np.ndarray
    fill: np.ndarray
    missing: Any

    @classmethod
    def none(cls, columns: np.ndarray, nrows: int) -> Cleaning:
        unknown = np.full(len(columns), np.nan)
        return cls(columns, unknown, unknown, sparse.csr_array((nrows, len(columns))))

    @property
    def logged(self) -> np.ndarray:
        return self.floor > 0

    def of(self, places: np.ndarray) -> Cleaning:
        """The same for some of the columns."""
        if np.array_equal(places, np.arange(len(self.columns))):
            return self
        return Cleaning(
            self.columns[places], self.floor[places], self.fill[places], self.missing[:, places]
        )

    def without(self, rows: np.ndarray, places: np.ndarray) -> Cleaning:
        """The same, with more values missing."""
        if not len(rows):
            return self
        more = sparse.csr_array((np.ones(len(rows)), (rows, places)), self.missing.shape)
        return dataclasses.replace(self, missing=(self.missing + more).sign())

    def with_gaps(self) -> Cleaning:
        """The same, with NaN where values are missing."""
        return dataclasses.replace(self, fill=np.full(len(self.fill), np.nan))

    def dense(self, piece: Block) -> np.ndarray:
        """Float64 values, which may be the stored ones, and so are not to be written to."""
        values = dense_floats(self._chosen(piece.values))
        gaps = self.missing[piece.rows].nonzero() if self.missing.nnz else ((), ())
        if not len(gaps[0]) and not self.logged.any():
            return values
        if self.logged.all():
            values = np.maximum(values, self.floor)
            np.log(values, out=values)
        else:
            values, logged = values.copy(), np.flatnonzero(self.logged)
            values[:, logged] = np.log(np.maximum(values[:, logged], self.floor[logged]))
        if len(gaps[0]):
            values[gaps] = self.fill[gaps[1]]
        return values

    def pieces(self, block: Block, *, dense: bool = False) -> Iterator[tuple[slice, Any]]:
        """Rows and their values, as the core takes them. What is fit for it is not copied."""
        values = block.values
        unchanged = self.leaves(block)
        if unchanged and sparse.issparse(values) and not dense:
            if _core.has_duplicates(values.indices, values.indptr, values.shape[1]):
                values = values.copy()
                values.sum_duplicates()
            yield block.rows, self._chosen(values)
        elif unchanged and self._is_all(values) and _is_plain(values):
            yield block.rows, values
        else:
            yield from ((piece.rows, self.dense(piece)) for piece in block.pieces(COPIED_VALUES))

    def leaves(self, block: Block) -> bool:
        """Whether its chosen columns are to be used as they are."""
        return not self.logged.any() and not (self.missing.nnz and self.missing[block.rows].nnz)

    def _is_all(self, values: Any) -> bool:
        return np.array_equal(self.columns, np.arange(values.shape[1]))

    def _chosen(self, values: Any) -> Any:
        return values if self._is_all(values) else values[:, self.columns]


def _is_plain(values: Any) -> bool:
    return type(values) is np.ndarray and values.flags.c_contiguous and values.dtype.char in "fd"
