"""Values that are no measurements: codes for a missing value, and gross errors."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np

from knockdag.effects.layout import Layout
from knockdag.effects.passes import Survey

GROSS = 10.0  # Robust standard deviations.
_GROSS_FOLD = 100.0
_CODE = re.compile(r"-9+|9{3,}|-?9{2,}[87]|-?8{3,}|-?7{3,}|-10{3,}|-32768|-2147483648")
_HUGE = 1e30
_WILD_COLUMNS, _WILD_SHARE = 3, 0.1


def _is_code(value: float) -> bool:
    return bool(math.isfinite(value) and (abs(value) >= _HUGE or _CODE.fullmatch(f"{value:.15g}")))


def may_hold_codes(survey: Survey) -> np.ndarray:
    """Columns with an extreme that reads like a code, or that dwarfs all their other values."""
    extremes, places = np.unique([survey.least, survey.greatest], return_inverse=True)
    coded = np.array(list(map(_is_code, extremes.tolist())))[places].reshape(2, -1).any(axis=0)
    rest = (survey.total - np.nan_to_num(survey.greatest, neginf=0)) / survey.nonzero.clip(1)
    lone = (survey.least > 0) & (survey.greatest > _GROSS_FOLD * np.maximum(rest, survey.least))
    return (coded | (lone & (survey.greatest**2 > survey.squares / 2))) & (survey.known > 3)


def codes_in(values: np.ndarray, own: np.ndarray, layout: Layout) -> np.ndarray:
    """The rows that hold a code, or a lone value far above all others. `own` rows target it."""
    known = layout.kept & np.isfinite(values)
    found = np.zeros(len(values), dtype=bool)
    for extreme in (values[known].min(), values[known].max()):
        here = known & (values == extreme)
        rest = values[known & ~here]
        if len(rest) < 3 or (here == (own & known)).all():  # The target was set to that value.
            continue
        low, high = rest.min(), rest.max()
        gap = max(low - extreme, extreme - high)
        if _is_code(extreme):
            is_odd = (extreme < 0 <= low and high > low) or gap > 2 * (high - low) > 0
        else:
            alone = here.sum() == 1 and layout.by_stratum()[layout.stratum_of_row[here]] > 1
            is_odd = bool(alone) and not own[here].any() and low >= 0 and gap > GROSS * high > 0
        found |= here & is_odd
    return np.flatnonzero(found)


def gross_in(values: np.ndarray, own: np.ndarray, layout: Layout) -> np.ndarray:
    """The rows whose value is far from its unit's, and from every other unit's too."""
    rows = np.flatnonzero(layout.kept & np.isfinite(values) & ~(own & layout.additive))
    if len(rows) < 4:
        return rows[:0]
    if layout.additive:
        found = np.zeros(len(values), dtype=bool)
        low, high = np.quantile(values[rows], [0.005, 0.995])
        found[rows] = (abs(values[rows] - (low + high) / 2) > 2.5 * (high - low)) & (high > low)
        # An effect moves most of the rows that carry its target.
        explained = layout.members.T @ found > layout.nrows / 2
        return np.flatnonzero(found & (layout.members @ explained == 0))

    # Two sorts, the second by radix, take a third of the time of `lexsort`.
    rows = rows[np.argsort(values[rows])]
    strata = layout.stratum_of_row[rows].astype(np.min_scalar_type(len(layout.units)))
    rows, sizes = rows[np.argsort(strata, kind="stable")], np.bincount(strata)
    ordered, sizes = values[rows], sizes[sizes > 0]
    first = sizes.cumsum() - sizes
    # Of two middle values the more ordinary is the centre, so that one of a pair can be wrong.
    lower, upper, usual = first + (sizes - 1) // 2, first + sizes // 2, np.median(ordered)
    middle = np.where(abs(ordered[lower] - usual) < abs(ordered[upper] - usual), lower, upper)
    centres = ordered[middle]
    distance = abs(ordered - centres.repeat(sizes))
    informative = np.ones(len(rows), dtype=bool)
    informative[middle] = False
    informative &= ~own[rows]
    if informative.sum() < 8:
        return rows[:0]
    half, most = np.quantile(distance[informative], [0.5, 0.9])
    scale = max(half / 0.6745, min(most / 1.645, 5 * half))
    quartiles = ordered[first + (sizes - 1) * 3 // 4] - ordered[first + (sizes + 2) // 4]
    scales = np.maximum(scale, np.where(sizes > 4, quartiles / 1.349, 0)).repeat(sizes)
    beyond = np.maximum(centres.min() - ordered, ordered - centres.max())
    return rows[(distance > GROSS * scales) & (beyond > GROSS / 2 * scale) & (scale > 0)]


def as_cells(found: Mapping[int, np.ndarray]) -> np.ndarray:
    """Some rows of each of some columns, as a line of rows and a line of columns."""
    cells = (np.array([rows, np.full_like(rows, place)]) for place, rows in found.items())
    return np.hstack([np.zeros((2, 0), np.intp), *cells])


def wild_rows(gross: Mapping[int, np.ndarray], ncolumns: int) -> np.ndarray:
    """The rows with so many gross errors that their other values are no measurements either."""
    counts = np.bincount(as_cells(gross)[0])
    return np.flatnonzero(counts >= max(_WILD_COLUMNS, _WILD_SHARE * ncolumns))
