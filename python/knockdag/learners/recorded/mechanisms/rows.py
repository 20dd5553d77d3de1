"""The rows of a screen as the mechanisms need them: some of them, adjusted."""

from __future__ import annotations

import functools

import numpy as np

from knockdag.effects import Shifts
from knockdag.effects.passes import gathered_rows
from knockdag.learners.recorded.mechanisms.sample import mixed
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats

_KEY_COLUMNS, _ABUNDANT_COUNTS = 8, 200


def chosen_rows(screen: Screen, quotas: np.ndarray) -> np.ndarray:
    """Up to so many rows of each group. Their values choose them, so that their order does not."""
    groups = screen.samples.groups
    rows = np.flatnonzero(np.append(quotas, 0)[groups] > 0)
    if (np.bincount(groups[rows], minlength=len(quotas)) <= quotas).all():
        return rows
    by_name = sorted(range(len(screen.nodes)), key=lambda place: str(screen.nodes[place]))
    keys = gathered_rows(screen, rows, functools.partial(_row_keys, by_name[:_KEY_COLUMNS]))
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


def adjusted(shifts: Shifts, rows: np.ndarray) -> np.ndarray:
    """The values on the scale of the analysis, without batches and covariates."""
    screen, model = shifts.fit.screen, shifts.fit.model
    assert model is not None
    kept = np.array([node in screen.categories for node in screen.nodes])
    return gathered_rows(screen, rows, functools.partial(model.adjusted, kept=kept))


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
