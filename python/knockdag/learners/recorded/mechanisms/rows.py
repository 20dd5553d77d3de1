"""The rows of a screen as the mechanisms need them: some of them, with categories marked."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np
from scipy import sparse

from knockdag.effects import Shifts
from knockdag.effects.model import Model
from knockdag.effects.views import ConvertedRows
from knockdag.learners.recorded.mechanisms.sample import mixed
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.categories import MOST_CATEGORIES, whole_number_categories
from knockdag.support.checks import InputError
from knockdag.support.labels import listed

_KEY_COLUMNS, _ABUNDANT_COUNTS = 8, 200
_TALLIED_VALUES = 1 << 22


def with_categories(screen: Screen, everything: bool) -> Screen:
    """The screen, with its columns of whole-number categories (or all columns) marked as such."""
    if not screen.has_rows or screen.exact or screen.transform:
        return screen
    block, nrows = screen.first_block(), len(screen.samples)
    wanted = np.array([node not in screen.categories for node in screen.nodes])
    if not everything:
        head = dense_floats(block._replace(values=block.values[:64]).nodes)
        wanted &= ((head == np.rint(head)) | np.isnan(head)).all(axis=0)
        # Sparse tables hold counts, and so do those with thousands of whole-number columns.
        if sparse.issparse(block.values) or not 0 < wanted.sum() <= _TALLIED_VALUES // 2000:
            return screen
        rows = np.flatnonzero(screen.samples.groups >= 0)
        rows = rows[:: 1 + nrows * wanted.sum() // _TALLIED_VALUES]
        wanted[wanted] = whole_number_categories(gathered(screen, rows, _plain)[:, wanted])
    if not wanted.any():
        return screen
    places = np.flatnonzero(wanted)
    found = screen.reduce_blocks(functools.partial(_levels, places, screen.samples.groups), _joined)
    levels = {
        int(p): some for p, some in zip(places, found, strict=True) if len(some) <= MOST_CATEGORIES
    }
    if everything and len(levels) < len(places):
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
        rows=ConvertedRows(screen, screen.samples.groups, functools.partial(_as_places, levels)),
        samples=screen.samples,
        transform=screen.transform,
        categories=screen.categories | named,
        run_variance=screen.run_variance,
    )
    result.record = record_of(screen)
    return result


def _plain(piece: Block) -> np.ndarray:
    return dense_floats(piece.nodes)


def _levels(places: np.ndarray, groups: np.ndarray, block: Block) -> list[np.ndarray]:
    def of(piece: Block) -> list[np.ndarray]:
        return [_few(column[~np.isnan(column)]) for column in _plain(piece)[:, places].T]

    return functools.reduce(_joined, map(of, block.in_groups(groups)))


def _few(values: np.ndarray) -> np.ndarray:
    return np.unique(values)[: MOST_CATEGORIES + 1]


def _joined(left: list[np.ndarray], right: list[np.ndarray]) -> list[np.ndarray]:
    return [_few(np.append(a, b)) for a, b in zip(left, right, strict=True)]


def _as_places(levels: dict[int, np.ndarray], piece: Block) -> np.ndarray:
    values = _plain(piece).copy()
    for place, some in levels.items():
        column = values[:, place]
        values[:, place] = np.where(np.isnan(column), np.nan, np.searchsorted(some, column))
    return values


def chosen_rows(screen: Screen, quotas: np.ndarray) -> np.ndarray:
    """Up to so many rows of each group. Their values choose them, so that their order does not."""
    groups = screen.samples.groups
    rows = np.flatnonzero(np.append(quotas, 0)[groups] > 0)
    if (np.bincount(groups[rows], minlength=len(quotas)) <= quotas).all():
        return rows
    by_name = sorted(range(len(screen.nodes)), key=lambda place: str(screen.nodes[place]))
    keys = gathered(screen, rows, functools.partial(_row_keys, by_name[:_KEY_COLUMNS]))
    keys = mixed(keys + _rank_among_equals(mixed(keys + groups[rows].astype(np.uint64))))
    rows = rows[np.argsort(keys, kind="stable")]
    return np.sort(rows[_rank_among_equals(groups[rows]) < quotas[groups[rows]]])


def _row_keys(places: list[int], piece: Block) -> np.ndarray:
    columns = np.arange(piece.values.shape[1])[piece.columns][places]
    return mixed(dense_floats(piece.values[:, columns]).view(np.uint64)).sum(axis=1)


def _rank_among_equals(keys: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(keys, kind="stable"), np.empty(len(keys), np.uint64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def gathered(
    screen: Screen, rows: np.ndarray, convert: Callable[[Block], np.ndarray]
) -> np.ndarray:
    """What `convert` makes of these rows, which are in rising order."""
    visit = functools.partial(_converted, rows, convert)
    return np.concatenate(screen.reduce_blocks(visit, operator.add))


def _converted(
    rows: np.ndarray, convert: Callable[[Block], np.ndarray], block: Block
) -> list[np.ndarray]:
    here = rows[slice(*np.searchsorted(rows, [block.rows.start, block.rows.stop]))]
    parts = np.array_split(here, 1 + len(here) * block.values.shape[1] // _TALLIED_VALUES)
    pieces = (Block(block.values[part - block.rows.start], part, block.columns) for part in parts)
    return [convert(piece) for piece in pieces if len(piece.rows)]


def adjusted(shifts: Shifts, rows: np.ndarray) -> np.ndarray:
    """The values on the scale of the analysis, without batches and covariates."""
    screen, model = shifts.fit.screen, shifts.fit.model
    assert model is not None
    kept = np.array([node in screen.categories for node in screen.nodes])
    return gathered(screen, rows, functools.partial(_adjusted, model, kept))


def with_equal_depth(shifts: Shifts, values: np.ndarray) -> np.ndarray:
    """Adjusted values, in which the median count does not differ between any node's categories.

    A category that raises some counts raises the size factor, which lowers all the others.
    """
    screen, model = shifts.fit.screen, shifts.fit.model
    assert model is not None
    if not screen.categories or not np.ptp(model.size):
        return values
    counts, values = np.flatnonzero(shifts.is_count), values.copy()
    abundant = counts[np.argsort(-shifts.baseline[counts], kind="stable")[:_ABUNDANT_COUNTS]]
    for node in sorted(screen.categories, key=str):
        codes, some = values[:, screen.index[node]], np.nan_to_num(values[:, abundant])
        for level in np.unique(codes[~np.isnan(codes)]):
            rows = codes == level
            folds = (some[rows].sum(axis=0) + 1) / (some.mean(axis=0) * rows.sum() + 1)
            values[np.ix_(rows, counts)] /= np.median(folds)
    return values


def _adjusted(model: Model, kept: np.ndarray, piece: Block) -> np.ndarray:
    values = model.values(piece)[:, : len(kept)]
    if not len(model.coefficients):
        return values
    change = np.where(kept, 0, model.adjustment(piece.rows)[:, : len(kept)])
    scaled = model.multiplicative[: len(kept)]
    return np.where(scaled, values / np.exp((change * scaled).clip(-5, None)), values - change)
