"""Which columns of whole numbers name categories, and which count something."""

from __future__ import annotations

import functools

import numpy as np
from scipy import sparse, special

from knockdag.effects.passes import gathered_rows
from knockdag.effects.views import ConvertedRows
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.checks import InputError
from knockdag.support.labels import listed

MOST_CATEGORIES = 32
_FEWEST_MISSED, _FEWEST_BEYOND = 10.0, 15.0
_HEAD_ROWS, _TALLIED_VALUES, _MOST_TALLIED = 64, 1 << 22, 2000


def whole_number_categories(values: np.ndarray) -> np.ndarray:
    """A mask of the columns that hold categories. Ten thousand rows are enough; NaN is missing.

    Counts thin out: their rarest value is so rare that the next may well have gone unseen.
    Categories stop short, where a Poisson tail would have put ten more rows. Only the
    frequencies matter, so the names of the categories do not. If the whole-number columns stop
    short on average, each of them that has few values is taken for categories.
    """
    lines = np.array(values.T, order="C")
    lines.sort()
    known = ~np.isnan(lines)
    is_first = known.copy()  # Of a run of equal values.
    is_first[:, 1:] &= lines[:, 1:] != lines[:, :-1]
    nlevels = np.count_nonzero(is_first, axis=1)
    whole = _is_whole(lines.T) & (nlevels > 1)
    missed = np.full(len(lines), np.nan)
    if (few := np.flatnonzero(whole & (nlevels <= MOST_CATEGORIES))).size:
        line, start = is_first[few].nonzero()
        last = nlevels[few].cumsum() - 1
        stop = np.roll(start, -1)
        stop[last] = np.count_nonzero(known[few], axis=1)
        counts = (stop - start)[np.lexsort((stop - start, line))]
        rarest = last + 1 - nlevels[few]
        missed[few] = counts[rarest] ** 2 / counts[rarest + 1] / 2
        # One rare category is no tail, if the others are too even for a count with so few values.
        nrows = np.count_nonzero(known[few], axis=1)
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


def _is_whole(values: np.ndarray) -> np.ndarray:
    return ((values == np.rint(values)) | np.isnan(values)).all(axis=0)


def with_categories(screen: Screen, everything: bool = False) -> Screen:
    """The screen, with its columns of whole-number categories (or all columns) marked as such."""
    if not screen.has_rows or screen.exact or screen.transform or not screen.nodes or not screen:
        return screen
    key = "categories", everything
    if key not in screen.derived:
        wanted = np.array([node not in screen.categories for node in screen.nodes])
        places = np.flatnonzero(wanted if everything else _numbered(screen, wanted))
        screen.derived[key] = _marked(screen, places, everything) if len(places) else None
    return screen.derived[key] or screen


def _numbered(screen: Screen, undeclared: np.ndarray) -> np.ndarray:
    block = screen.first_block()
    head = dense_floats(block._replace(values=block.values[:_HEAD_ROWS]).nodes)
    whole = undeclared & _is_whole(head)
    # Sparse tables hold counts, and so do those with thousands of whole-number columns.
    if sparse.issparse(block.values) or not 0 < whole.sum() <= _MOST_TALLIED:
        return np.zeros_like(whole)
    rows = np.flatnonzero(screen.samples.groups >= 0)
    rows = rows[:: 1 + len(rows) * whole.sum() // _TALLIED_VALUES]
    values = gathered_rows(screen, rows, functools.partial(_columns, np.flatnonzero(whole)))
    whole[whole] = whole_number_categories(values)
    return whole


def _marked(screen: Screen, places: np.ndarray, required: bool) -> Screen:
    groups = screen.samples.groups
    found = screen.reduce_blocks(functools.partial(_levels, places, groups), _joined)
    pairs = zip(places.tolist(), found, strict=True)
    levels = {place: some for place, some in pairs if len(some) <= MOST_CATEGORIES}
    if required and len(levels) < len(places):
        names = listed(screen.nodes[place] for place in places if place not in levels)
        raise InputError(
            f'mechanisms is "categorical", but there are more than {MOST_CATEGORIES} values of '
            f'{names}; use "auto", which takes such a node for a quantity'
        )
    named = {
        screen.nodes[place]: tuple(int(v) if v.is_integer() else v for v in some.tolist())
        for place, some in levels.items()
    }
    result = RecordedScreen(
        screen.index,
        screen.groups,
        rows=ConvertedRows(screen, groups, functools.partial(_as_places, levels)),
        samples=screen.samples,
        transform=screen.transform,
        categories=screen.categories | named,
        run_variance=screen.run_variance,
    )
    result.record = record_of(screen)
    return result


def _columns(places: np.ndarray, piece: Block) -> np.ndarray:
    return dense_floats(piece.nodes[:, places])


def _levels(places: np.ndarray, groups: np.ndarray, block: Block) -> list[np.ndarray]:
    def of(piece: Block) -> list[np.ndarray]:
        return [_few(column[~np.isnan(column)]) for column in _columns(places, piece).T]

    return functools.reduce(_joined, map(of, block.in_groups(groups)))


def _few(values: np.ndarray) -> np.ndarray:
    return np.unique(values)[: MOST_CATEGORIES + 1]


def _joined(left: list[np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    return [_few(np.append(a, b)) for a, b in zip(left, right, strict=True)]


def _as_places(levels: dict[int, np.ndarray], piece: Block) -> np.ndarray:
    values = dense_floats(piece.nodes).copy()
    for place, some in levels.items():
        column = values[:, place]
        values[:, place] = np.where(np.isnan(column), np.nan, np.searchsorted(some, column))
    return values
