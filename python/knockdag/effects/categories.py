"""Effects on categorical nodes, which are those on the share of each category."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from knockdag.effects.inference import compared, make_agree
from knockdag.effects.shifts import Shifts, estimate_shifts
from knockdag.effects.views import ConvertedRows
from knockdag.screen import Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.labels import listed


class Clearest(NamedTuple):
    """Sources × some nodes: the place of the category that changed most clearly, and its change."""

    category: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray
    statistic: np.ndarray


def clearest_categories(
    shifts: Shifts,
    places: np.ndarray,
    of_unit: np.ndarray,
    df: np.ndarray,
    by: str,
    level: float,
    threads: int,
) -> Clearest:
    """The test, on `df`, and the interval allow for the choice among categories, by Šidák's rule.

    Of two categories the second is always shown, since their shares tell the same.
    """
    screen = shifts.fit.screen
    sizes = np.array([len(screen.categories[screen.nodes[place]]) for place in places])
    shape = of_unit.max(), len(places)
    found = Clearest(np.full(shape, -1), *np.full((3, *shape), np.nan))
    clearness = np.full(shape, -1.0)
    for category in range(sizes.max() if shifts.fit.model is not None else 0):
        some = np.flatnonzero((category < sizes) & ((category > 0) | (sizes != 2)))
        if not len(some):
            continue
        shares = estimate_shifts(_indicated(screen, places[some], category), threads, by)
        effect, stderr, statistic, own_df = compared(shares, of_unit, level, threads)
        choices = np.where(sizes[some] > 2, sizes[some], 1)
        with np.errstate(divide="ignore"):
            pvalue = -np.expm1(choices * np.log1p(-2 * special.stdtr(own_df, -abs(statistic))))
        size = np.where(pvalue > 1e-250, abs(special.stdtrit(df[some], pvalue / 2)), abs(statistic))
        critical = special.stdtrit(own_df, (1 + (1 - level) ** (1 / choices)) / 2)
        shown = special.stdtrit(df[some], 1 - level / 2)
        stderr = stderr * critical / shown
        make_agree(effect, stderr, size, shown)
        better = size > clearness[:, some]
        results: tuple[Any, ...] = category, effect, stderr, size * np.sign(statistic), size
        for table, result in zip((*found, clearness), results, strict=True):
            table[:, some] = np.where(better, result, table[:, some])
    return found


def _indicated(screen: Screen, places: np.ndarray, category: int) -> Screen:
    """These nodes alone, as 1 in the rows of this category and 0 in the others."""
    convert = functools.partial(_indicators, places, category)
    return Screen(
        [screen.nodes[place] for place in places],
        screen.groups,
        rows=ConvertedRows(screen, screen.samples.groups, convert),
        samples=screen.samples,
        transform=False,
    )


def _indicators(places: np.ndarray, category: int, piece: Block) -> np.ndarray:
    codes = dense_floats(piece.nodes[:, places])
    return np.where(np.isnan(codes), np.nan, codes == category)


def notes_on_categories(shifts: Shifts, places: np.ndarray) -> list[str]:
    if not len(places):
        return []
    meaning = "An effect is the change in the share of the one that changed most clearly."
    if shifts.fit.model is None:
        meaning = "Their effects cannot be told without the rows."
    names = listed(shifts.nodes[place] for place in places)
    return [f"The values of {names} are categories. {meaning}"]
