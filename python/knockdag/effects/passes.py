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
from knockdag.effects.cleaning import Cleaning
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats

_GATHERED_VALUES, _CONVERTED_VALUES = 1 << 24, 1 << 22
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
    totals = np.zeros((len(kept), nbins))
    for rows, found in pieces:
        totals[rows] = found
    if gaps:
        cleaning = cleaning.without(*np.concatenate(gaps, axis=1))
    return Survey(kept.sum() - tallies[0], *tallies[1:]), totals, cleaning


def _survey_block(
    cleaning: Cleaning, kept: np.ndarray, bins: np.ndarray, nbins: int, threads: int, block: Block
) -> _Surveyed:
    def surveyed(rows: slice, values: Any) -> _Surveyed:
        flat, totals = _core.survey_columns(*core_arrays(values), kept[rows], bins, nbins, threads)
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
    """Sums of powers of `pieces`' values, for several CSR matrices of weights, each rows × sets.

    A value is first multiplied by its row's `factor` if its column is `scaled`, and then measured
    from its column's `origin`, which for sparse pieces must be 0.
    """

    pieces: Callable[[Block], Iterable[tuple[slice, Any]]]
    weights: Sequence[Any]
    powers: Sequence[int]
    factor: np.ndarray
    scaled: np.ndarray
    origin: np.ndarray
    threads: int

    def over(self, screen: Screen) -> list[np.ndarray]:
        """For each matrix, an array of powers × sets × columns."""
        return screen.reduce_blocks(functools.partial(_Sums, self), self._merge).settled()

    def blank(self) -> list[np.ndarray]:
        shapes = zip(self.powers, self.weights, strict=True)
        return [np.zeros((power, sets.shape[1], len(self.origin))) for power, sets in shapes]

    def add(self, block: Block, tables: list[np.ndarray]) -> None:
        for rows, values in self.pieces(block):
            rescaling = self.factor[rows], self.scaled, self.origin
            for weights, out in zip(self.weights, tables, strict=True):
                if weights.nnz:
                    sets = weights[rows].tocsc()
                    members = sets.indptr, sets.indices, sets.data
                    _core.add_power_sums(
                        *core_arrays(values), *members, *rescaling, out, self.threads
                    )

    def _merge(self, left: _Sums, right: _Sums) -> _Sums:
        tables = left.settled()
        if right.block is None:
            for table, more in zip(tables, right.tables, strict=True):
                table += more
        else:
            self.add(right.block, tables)
        return left


class _Sums:
    """A block's sums. They wait for a table to be added to, since a table may outweigh a block."""

    def __init__(self, job: Summation, block: Block) -> None:
        self._job = job
        self.block: Block | None = block
        self.tables: list[np.ndarray] = []

    def settled(self) -> list[np.ndarray]:
        if self.block is not None:
            self.tables = self._job.blank()
            self._job.add(self.block, self.tables)
            self.block = None
        return self.tables

    def __getstate__(self) -> dict[str, Any]:
        # Only sums travel between workers, and never rows.
        return {"tables": self.settled(), "block": None}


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
    return [(block.rows, dense_floats(cleaning.dense(block)))]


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
    parts = np.array_split(here, 1 + len(here) * block.values.shape[1] // _CONVERTED_VALUES)
    pieces = (Block(block.values[part - block.rows.start], part, block.columns) for part in parts)
    return [convert(piece) for piece in pieces if len(piece.rows)]
