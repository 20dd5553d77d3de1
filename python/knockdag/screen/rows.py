"""The rows behind a screen, visited a chunk at a time wherever they live."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

T = TypeVar("T")

CHUNK_VALUES = 1 << 23


def rows_in_chunk(width: int) -> int:
    return max(CHUNK_VALUES // width, 1)


class Chunk(NamedTuple):
    """Some rows as a C-ordered float64 matrix, not to be written to, and the group of each."""

    values: np.ndarray
    groups: np.ndarray


class Block(NamedTuple):
    """Rows as they are stored: dense or CSR, of any real type, not to be written to.

    `rows` is their place among all rows, of which those in no group are still here. `values` may
    hold more variables than the nodes, which are its `columns`; the others only show a row's depth.
    """

    values: Any
    rows: Any  # A slice; from `in_groups`, perhaps an array.
    columns: slice | list[int]

    @property
    def nodes(self) -> Any:
        """The values of the nodes alone."""
        whole = self.columns == slice(0, self.values.shape[1])
        return self.values if whole else self.values[:, self.columns]

    def pieces(self, nvalues: int | None = None) -> Iterator[Block]:
        """The same rows, in blocks that would hold about this many values if they were dense."""
        nrows, width = self.values.shape
        step = max((nvalues or CHUNK_VALUES) // max(width, 1), 1)
        for start in range(0, nrows, step):
            values = self.values if step >= nrows else _some_rows(self.values, start, step)
            first = self.rows.start + start
            yield Block(values, slice(first, first + values.shape[0]), self.columns)

    def in_groups(
        self, groups: np.ndarray, nrows: int | None = None, *, ordered: bool = True
    ) -> Iterator[Block]:
        """One or more pieces of up to `nrows`, without the rows whose group is negative.

        If `ordered`, mixed rows are sorted by group, or each piece would have every group's summary
        to merge.
        """
        width = max(self.values.shape[1], 1)
        mine, step = groups[self.rows], nrows or rows_in_chunk(width)
        kept = np.flatnonzero(mine >= 0)
        if ordered and len(kept) > step and np.count_nonzero(np.diff(mine)) > 4 * (mine.max() + 1):
            kept = kept[np.argsort(mine[kept], kind="stable")]
        elif len(kept) == len(mine) > 0:
            del kept
            yield from self.pieces(step * width)
            return
        for first in range(0, max(len(kept), 1), step):
            some = kept[first : first + step]
            yield Block(self.values[some], some + self.rows.start, self.columns)

    def shifted(self, offset: int) -> Block:
        return self._replace(rows=slice(self.rows.start + offset, self.rows.stop + offset))


def _some_rows(values: Any, start: int, count: int) -> Any:
    if not hasattr(values, "indptr"):
        return values[start : start + count]
    # scipy's own slice looks at the column of every value, twice.
    starts = values.indptr[start : start + count + 1]
    kept, shape = slice(starts[0], starts[-1]), (len(starts) - 1, values.shape[1])
    return type(values)((values.data[kept], values.indices[kept], starts - starts[0]), shape)


class Rows(Protocol):
    """Rows that can be visited again: in memory, on disk or on a cluster."""

    @property
    def groups(self) -> np.ndarray:
        """The group of each row, which is negative to leave it out."""

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each chunk and merge the summaries, in the order of the rows.

        Both functions may run in other processes, and `merge` may change its first argument.
        """

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """The same, on the rows as they are stored."""

    def first_block(self) -> Block:
        """The first of those blocks, in this process."""


def dense_floats(values: Any) -> np.ndarray:
    """A dense or sparse matrix as C-ordered float64; one that is so already is not copied."""
    if hasattr(values, "toarray"):
        values = values.astype(np.float64, copy=False).toarray()
    return np.ascontiguousarray(values, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class ArrayRows:
    """A dense or CSR matrix in memory. Rows whose group is negative are left out."""

    values: Any
    groups: np.ndarray

    def chunks(self) -> Iterator[Chunk]:
        for piece in self.first_block().in_groups(self.groups):
            yield Chunk(dense_floats(piece.values), self.groups[piece.rows])

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        return functools.reduce(merge, map(summarise, self.chunks()))

    def reduce_blocks(self, summarise: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        return summarise(self.first_block())

    def first_block(self) -> Block:
        return Block(self.values, slice(0, len(self.groups)), slice(0, self.values.shape[1]))
