"""Which columns of whole numbers name categories, and which count something."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag import _core
from knockdag.effects.views import ConvertedRows
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.checks import InputError
from knockdag.support.labels import listed

MOST_CATEGORIES = 32
_FEWEST_MISSED, _FEWEST_BEYOND = 10.0, 15.0
_HEAD_ROWS, _MOST_TALLIED = 64, 2000


class Tally(NamedTuple):
    """The values of each column and the rows with each, as far as categories could have so many.

    The entries are in the order of their columns and then of their values.
    """

    column: np.ndarray
    value: np.ndarray
    nrows: np.ndarray
    whole: np.ndarray  # For each column: whether all of its values are whole numbers.

    @classmethod
    def of(cls, values: np.ndarray, kept: np.ndarray, columns: np.ndarray) -> Tally:
        """NaN is missing."""
        value, nrows, fractional = _core.count_distinct(values, kept, columns, MOST_CATEGORIES)
        slots = np.flatnonzero(nrows)
        return cls(slots % len(columns), value[slots], nrows[slots], fractional == 0)._tidied()

    @property
    def nlevels(self) -> np.ndarray:
        return np.bincount(self.column, minlength=len(self.whole))

    def merged(self, other: Tally) -> Tally:
        column, value, nrows = map(np.append, self[:3], other[:3])
        return Tally(column, value, nrows, self.whole & other.whole)._tidied()

    def _tidied(self) -> Tally:
        order = np.lexsort((self.value, self.column))
        column, value = self.column[order], self.value[order]
        first = np.flatnonzero((np.diff(column, prepend=-1) > 0) | (value != np.roll(value, 1)))
        column, value, nrows = (
            column[first],
            value[first],
            np.add.reduceat(self.nrows[order], first),
        )
        kept = np.arange(len(column)) - np.searchsorted(column, column) <= MOST_CATEGORIES
        return Tally(column[kept], value[kept], nrows[kept], self.whole)


def whole_number_categories(tally: Tally) -> np.ndarray:
    """A mask of the columns that hold categories.

    Counts thin out: their rarest value is so rare that the next may well have gone unseen.
    Categories stop short, where a Poisson tail would have put ten more rows. Only the
    frequencies matter, so the names of the categories do not. If the whole-number columns stop
    short on average, each of them that has few values is taken for categories.
    """
    nlevels = tally.nlevels
    whole = tally.whole & (nlevels > 1)
    missed = np.full(len(whole), np.nan)
    if (few := np.flatnonzero(whole & (nlevels <= MOST_CATEGORIES))).size:
        counts = tally.nrows[np.lexsort((tally.nrows, tally.column))]
        last = nlevels.cumsum()[few] - 1
        rarest = last + 1 - nlevels[few]
        missed[few] = counts[rarest] ** 2 / counts[rarest + 1] / 2
        # One rare category is no tail, if the others are too even for a count with so few values.
        nrows = np.bincount(tally.column, tally.nrows)[few]
        beyond = nrows * _poisson_rest(counts[last] / nrows, nlevels[few])
        missed[few] = np.where(beyond > _FEWEST_BEYOND, beyond, missed[few])
    together = np.nansum(missed.clip(max=_FEWEST_MISSED))
    if together < max(_FEWEST_MISSED, 3 * whole.sum()):
        return missed >= _FEWEST_MISSED
    # One or two categories do not speak for a column that thins out.
    return missed >= (together < 3 * _FEWEST_MISSED)


def _poisson_rest(commonest: np.ndarray, nlevels: np.ndarray) -> np.ndarray:
    """The chance outside the likeliest `nlevels` values, of the Poisson law with this top chance.

    Counts that vary more than Poisson's have more.
    """
    mean = np.maximum(1 / (2 * np.pi * commonest**2) - 0.2, 1)  # By Stirling's formula.
    mean = np.where(commonest > np.exp(-1), -np.log(commonest), mean).reshape(-1, 1)
    values = np.floor(mean - MOST_CATEGORIES).clip(0) + np.arange(2 * MOST_CATEGORIES)
    chances = np.exp(special.xlogy(values, mean) - mean - special.gammaln(values + 1))
    return 1 - np.sort(chances)[:, ::-1].cumsum(axis=1)[np.arange(len(mean)), nlevels - 1]


def with_categories(screen: Screen, everything: bool = False) -> Screen:
    """The screen, with its columns of whole-number categories (or all columns) marked as such."""
    if not screen.has_rows or screen.exact or screen.transform or not screen.nodes or not screen:
        return screen
    key = "categories", everything
    if key not in screen.derived:
        wanted = np.array([node not in screen.categories for node in screen.nodes])
        places = np.flatnonzero(wanted if everything else wanted & _may_be_numbered(screen))
        levels = _levels(screen, places, everything) if len(places) else {}
        screen.derived[key] = _marked(screen, levels) if levels else None
    return screen.derived[key] or screen


def _may_be_numbered(screen: Screen) -> np.ndarray:
    """The first rows spare most tables a pass over all of them."""
    block = screen.first_block()
    if sparse.issparse(block.values):  # Such tables hold counts.
        return np.zeros(len(screen.nodes), bool)
    groups, places = screen.samples.groups, np.arange(len(screen.nodes))
    head = _tallied(places, groups, next(block.pieces(_HEAD_ROWS * block.values.shape[1]), block))
    return head.whole & (not _are_all_counts(head))


def _are_all_counts(tally: Tally) -> bool:
    """Thousands of whole-number columns are."""
    return int(np.count_nonzero(tally.whole & (tally.nlevels > 1))) > _MOST_TALLIED


def _levels(screen: Screen, places: np.ndarray, required: bool) -> dict[int, np.ndarray]:
    """The values of those columns that hold categories.

    All rows are tallied: a sample of them would depend on their order, or on the categories' names.
    """
    visit = functools.partial(_tallied, places, screen.samples.groups)
    tally = screen.reduce_blocks(visit, Tally.merged)
    if required and (many := places[tally.nlevels > MOST_CATEGORIES]).size:
        names = listed(screen.nodes[place] for place in many)
        raise InputError(
            f'mechanisms is "categorical", but there are more than {MOST_CATEGORIES} values of '
            f'{names}; use "auto", which takes such a node for a quantity'
        )
    chosen = required | whole_number_categories(tally) & (not _are_all_counts(tally))
    values = np.split(tally.value, tally.nlevels.cumsum())
    return {int(places[column]): values[column] for column in np.flatnonzero(chosen)}


def _tallied(places: np.ndarray, groups: np.ndarray, block: Block) -> Tally:
    stored = np.arange(block.values.shape[1])[block.columns][places]

    def of(piece: Block) -> Tally:
        values = piece.values.toarray() if sparse.issparse(piece.values) else piece.values
        return Tally.of(values, groups[piece.rows] >= 0, stored)

    return functools.reduce(Tally.merged, map(of, list(block.pieces()) or [block]))


def _marked(screen: Screen, levels: dict[int, np.ndarray]) -> Screen:
    named = {
        screen.nodes[place]: tuple(int(v) if v.is_integer() else v for v in some.tolist())
        for place, some in levels.items()
    }
    result = RecordedScreen(
        screen.index,
        screen.groups,
        rows=ConvertedRows(screen, screen.samples.groups, functools.partial(_as_places, levels)),
        samples=screen.samples,
        transform=screen.transform,
        categories=screen.categories | named,
        run_variance=screen.run_variance,
    )
    result.record = record_of(screen)
    return result


def _as_places(levels: dict[int, np.ndarray], piece: Block) -> np.ndarray:
    values = dense_floats(piece.nodes).copy()
    for place, some in levels.items():
        column = values[:, place]
        values[:, place] = np.where(np.isnan(column), np.nan, np.searchsorted(some, column))
    return values
