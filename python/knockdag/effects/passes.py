"""The passes over a screen's rows. Each runs where the rows live, and sums in the core."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.effects.cleaning import COPIED_VALUES, Cleaning
from knockdag.screen import Block, Screen

_GATHERED_VALUES = 1 << 24
_NONE = np.zeros(0, dtype=np.int32)


def core_arrays(values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A dense or CSR matrix as the core takes it."""
    if sparse.issparse(values):
        return values.data, values.indices, values.indptr
    return values, _NONE, _NONE


class Survey(NamedTuple):
    """Tallies of each column over the kept rows; the extremes are of values other than zero."""

    known: np.ndarray
    nonzero: np.ndarray
    fractional: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    cubes: np.ndarray
    least: np.ndarray
    greatest: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.maximum(self.known, 1)

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.squares / np.maximum(self.known, 1) - self.mean**2, 0)

    @property
    def zero_inflated(self) -> np.ndarray:
        return (self.least > 0) & (self.nonzero < 0.75 * self.known)

    def of(self, places: np.ndarray) -> Survey:
        return Survey(*(tally[places] for tally in self))


class _Surveyed(NamedTuple):
    tallies: np.ndarray
    totals: list[tuple[slice, np.ndarray]]
    gaps: list[np.ndarray]


def survey(
    screen: Screen, cleaning: Cleaning, kept: np.ndarray, bins: np.ndarray | None, threads: int
) -> tuple[Survey, np.ndarray, Cleaning]:
    """The tallies, each row's totals by the bin of each column, and `cleaning` with the NaNs."""
    nbins = 0 if bins is None else int(bins.max()) + 1
    bins = np.zeros_like(cleaning.columns) if bins is None else bins
    visit = functools.partial(_survey_block, cleaning.with_gaps(), kept, bins, nbins, threads)
    tallies, pieces, gaps = screen.reduce_blocks(visit, _merge_surveys)
    totals = pieces.pop()[1] if len(pieces[0][1]) == len(kept) else np.zeros((len(kept), nbins))
    while pieces:
        rows, totals[rows] = pieces.pop()
    if gaps:
        cleaning = cleaning.without(*np.concatenate(gaps, axis=1))
    return Survey(kept.sum() - tallies[0], *tallies[1:]), totals, cleaning


def _survey_block(
    cleaning: Cleaning, kept: np.ndarray, bins: np.ndarray, nbins: int, threads: int, block: Block
) -> _Surveyed:
    def surveyed(rows: slice, values: Any) -> _Surveyed:
        flat, totals = _core.survey_columns(core_arrays(values), kept[rows], bins, nbins, threads)
        tallies, gaps = flat.reshape(-1, len(bins)), []
        if tallies[0].any():
            row, column = (values != values).nonzero()
            gaps.append(np.array([row + rows.start, column])[:, kept[rows][row]])
        return _Surveyed(tallies, [(rows, totals)], gaps)

    return functools.reduce(_merge_surveys, (surveyed(*piece) for piece in cleaning.pieces(block)))


def _merge_surveys(left: _Surveyed, right: _Surveyed) -> _Surveyed:
    mine, theirs = left.tallies, right.tallies
    extremes = np.minimum(mine[-2], theirs[-2]), np.maximum(mine[-1], theirs[-1])
    tallies = np.vstack([mine[:-2] + theirs[:-2], *extremes])
    return _Surveyed(tallies, left.totals + right.totals, left.gaps + right.gaps)


@dataclass(frozen=True, eq=False)
class Summation:
    """Sums of powers of `pieces`' values, for several CSR matrices, each rows × sets.

    A value is first multiplied by its row's `factor` if its column is `scaled`, and then measured
    from its column's `origin`, which for sparse pieces must be 0. A power counts with its row's
    entry in the matrix, times its `weight`.
    """

    pieces: Callable[[Block], Iterable[tuple[slice, Any]]]
    sets: Sequence[Any]
    powers: Sequence[int]
    weight: np.ndarray
    factor: np.ndarray
    scaled: np.ndarray
    origin: np.ndarray
    threads: int

    def over(self, screen: Screen) -> list[np.ndarray]:
        """For each matrix, an array of powers × sets × columns."""
        return screen.reduce_blocks(functools.partial(_Sums, self), self._merge).settled()

    def blank(self) -> list[np.ndarray]:
        shapes = zip(self.powers, self.sets, strict=True)
        return [np.zeros((power, sets.shape[1], len(self.origin))) for power, sets in shapes]

    def add(self, pieces: list[tuple[slice, Any]], tables: list[np.ndarray]) -> None:
        for sets, out in zip(self.sets, tables, strict=True):
            if sets.nnz:
                parts = [self._part(sets, *piece) for piece in pieces]
                _core.add_power_sums(parts, self.scaled, self.origin, out, self.threads)

    def _part(self, sets: Any, rows: slice, values: Any) -> tuple[Any, ...]:
        sets = sets[rows].tocsc()
        sets.data *= self.weight[rows][sets.indices]
        return core_arrays(values), sets.indptr, sets.indices, sets.data, self.factor[rows]

    def _merge(self, left: _Sums, right: _Sums) -> _Sums:
        left.job = self
        left.take(right)
        return left


class _Sums:
    """A block's sums. They wait for a table to be added to, since a table may outweigh a block.

    Pieces wait too, until they are half its size: each of them alone would drag the whole table
    through the cache.
    """

    def __init__(self, job: Summation, block: Block) -> None:
        self.job = job
        self._block: Block | None = block
        self._tables: list[np.ndarray] = []
        self._waiting: list[tuple[slice, Any]] = []

    def take(self, other: _Sums) -> None:
        self._start()
        if other._block is not None:
            self._read(other._block)
            return
        for table, more in zip(self._tables, other.settled(), strict=True):
            table += more

    def settled(self) -> list[np.ndarray]:
        self._start()
        self._flush()
        return self._tables

    def _start(self) -> None:
        if (block := self._block) is not None:
            self._block, self._tables = None, self.job.blank()
            self._read(block)

    def _read(self, block: Block) -> None:
        enough = sum(table.size for table in self._tables) / 2
        for piece in self.job.pieces(block):
            self._waiting.append(piece)
            if sum(values.size for _, values in self._waiting) >= enough:
                self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self.job.add(self._waiting, self._tables)
            self._waiting = []

    def __getstate__(self) -> dict[str, Any]:
        # Only sums travel between workers, and never rows.
        return {"_tables": self.settled(), "_block": None, "_waiting": []}


def gathered_columns(
    screen: Screen, cleaning: Cleaning, places: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each of these columns in all rows, with NaN where it is missing."""
    nrows = len(screen.samples)
    step = max(_GATHERED_VALUES // nrows, 1)
    for start in range(0, len(places), step):
        some = places[start : start + step]
        columns = np.full((len(some), nrows), np.nan)
        visit = functools.partial(_pick_columns, cleaning.of(some).with_gaps())
        for rows, values in screen.reduce_blocks(visit, operator.iadd):
            columns[:, rows] = values.T
        yield from zip(some.tolist(), columns, strict=True)


def _pick_columns(cleaning: Cleaning, block: Block) -> list[tuple[slice, np.ndarray]]:
    """In pieces that can be transposed within the cache."""
    nvalues = COPIED_VALUES // len(cleaning.columns) * block.values.shape[1]
    return [(piece.rows, cleaning.dense(piece)) for piece in block.pieces(nvalues)]


def gathered_rows(
    screen: Screen, rows: np.ndarray, convert: Callable[[Block], np.ndarray]
) -> np.ndarray:
    """What `convert` makes of these rows, which must be in rising order."""
    visit = functools.partial(_pick_rows, rows, convert)
    return np.concatenate(screen.reduce_blocks(visit, operator.iadd))


def _pick_rows(
    rows: np.ndarray, convert: Callable[[Block], np.ndarray], block: Block
) -> list[np.ndarray]:
    here = rows[slice(*np.searchsorted(rows, [block.rows.start, block.rows.stop]))]
    parts = np.array_split(here, 1 + len(here) * block.values.shape[1] // COPIED_VALUES)
    pieces = (Block(block.values[part - block.rows.start], part, block.columns) for part in parts)
    return [convert(piece) for piece in pieces if len(piece.rows)]
