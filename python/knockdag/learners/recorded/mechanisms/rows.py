"""The rows of a screen as the mechanisms need them: some of them, adjusted."""

from __future__ import annotations

import functools

import numpy as np

from knockdag.effects import Shifts
from knockdag.effects.numbered import MOST_CATEGORIES
from knockdag.effects.passes import gathered_rows
from knockdag.learners.recorded.mechanisms.sample import mixed
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats

_KEY_QUANTITIES, _KEY_CATEGORIES = 8, 32  # Columns that are enough to tell rows apart.
_ABUNDANT_COUNTS = 200


def chosen_rows(screen: Screen, quotas: np.ndarray) -> np.ndarray:
    """Up to so many rows of each group. Their values choose them, so that their order does not."""
    groups = screen.samples.groups
    rows = np.flatnonzero(np.append(quotas, 0)[groups] > 0)
    if (np.bincount(groups[rows], minlength=len(quotas)) <= quotas).all():
        return rows
    keys = _row_keys(screen, rows)
    keys = mixed(keys + _rank_among_equals(keys))
    rows = rows[np.argsort(keys, kind="stable")]
    return np.sort(rows[_rank_among_equals(groups[rows]) < quotas[groups[rows]]])


def _row_keys(screen: Screen, rows: np.ndarray) -> np.ndarray:
    """A hash of each row. A category is known by the rows that have it, and not by its name."""
    nodes = sorted(screen.nodes, key=str)
    quantities = [screen.index[n] for n in nodes if n not in screen.categories][:_KEY_QUANTITIES]
    categories = [screen.index[n] for n in nodes if n in screen.categories][:_KEY_CATEGORIES]
    digests = gathered_rows(screen, rows, functools.partial(_digests, quantities, categories))
    keys = mixed(digests["key"] + screen.samples.groups[rows].astype(np.uint64))
    for level in digests["levels"].T:
        names = np.zeros(MOST_CATEGORIES + 1, np.uint64)
        np.add.at(names, level, keys)
        keys = mixed(keys + names[level])
    return keys


def _digests(quantities: list[int], categories: list[int], piece: Block) -> np.ndarray:
    """For each row a hash of its quantities, and a byte for each category."""
    stored = np.arange(piece.values.shape[1])[piece.columns]
    values, codes = (dense_floats(piece.values[:, stored[own]]) for own in (quantities, categories))
    digests = np.empty(len(values), [("key", np.uint64), ("levels", np.uint8, (len(categories),))])
    digests["key"] = mixed(values.view(np.uint64)).sum(axis=1)
    digests["levels"] = np.nan_to_num(codes, nan=MOST_CATEGORIES)
    return digests


def _rank_among_equals(keys: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(keys, kind="stable"), np.empty(len(keys), np.uint64)
    keys = keys[order]
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys, keys)
    return ranks


def has_siblings(shifts: Shifts) -> np.ndarray:
    """A mask of the guides that share their regime with others."""
    regime = shifts.fit.layout.regime_of_unit
    return np.bincount(regime)[regime] > 1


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
