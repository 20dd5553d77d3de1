"""A screen's sums, once its values are understood."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from knockdag.effects import batches
from knockdag.effects.layout import Layout
from knockdag.effects.observation import Choices, Observation
from knockdag.effects.regression import Regression, Term, design_of
from knockdag.effects.shapes import inspected, second_look
from knockdag.screen import Screen
from knockdag.support.resources import require_memory
from knockdag.support.strips import strips

# Tables of units × nodes at the peak of a fit and its effects, and how many more some fits need.
_TABLES, _TO_ADJUST, _TO_INSPECT = 5, 4, 6


class Totals(NamedTuple):
    """Strata × columns: `means`, `squares` about them, and the weight that is `known`.

    `sums` are by regressor of `regression`, which has the batches that were found.
    """

    seen: Observation
    regression: Regression
    means: np.ndarray
    squares: np.ndarray
    known: np.ndarray
    sums: np.ndarray


def totals_of(
    screen: Screen,
    layout: Layout,
    seen: Observation,
    declared: list[Term],
    choices: Choices,
    threads: int,
) -> Totals:
    """One pass over the rows, and another if their shape changes how they are read."""
    terms = [*declared, *batches.candidates(screen, layout)]
    sets = [layout.strata, design_of(layout, terms)]
    looking = choices.mask and layout.df > 0 and bool(inspected(screen, seen).any())
    ntables = _TABLES + _TO_ADJUST * bool(terms) + _TO_INSPECT * looking
    require_memory(
        8 * ntables * len(layout.units) * len(screen.nodes),
        f"the effects of {len(layout.units):,} guides on {len(screen.nodes):,} variables",
        "choose fewer with variables=, or pool the guides with guide=False",
    )
    powers, (sums,) = seen.sums(screen, sets, [4 if looking else 2, 1], threads)
    known = _known_weight(layout, seen)
    if looking:
        revised = second_look(screen, layout, seen, _central(powers, known), choices)
        if revised is not seen:
            seen, known = revised, _known_weight(layout, revised)
            powers, (sums,) = seen.sums(screen, sets, [2, 1], threads)
    filled = powers, sums
    if len(terms) > len(declared) and seen.cleaning.missing.nnz:
        filled = _filled(layout, seen, sets[1], powers, sums, known)
    regression, used = batches.chosen(layout, seen, terms, len(declared), *filled)
    return Totals(seen, regression, *_centred(powers, known), known, sums[used])


def _known_weight(layout: Layout, seen: Observation) -> np.ndarray:
    """Strata × columns, or × 1 if none is missing: the weight of the values that are known."""
    weight = layout.by_stratum(seen.weight)[:, None]
    if not seen.cleaning.missing.nnz:
        return weight
    known = (
        weight - (layout.strata.T @ seen.cleaning.missing.multiply(seen.weight[:, None])).toarray()
    )
    return np.where(known > 1e-9 * weight, known, 0)


def _central(powers: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Sums of second, third and fourth powers about the mean, from those about the origin."""
    first, second, third, fourth = powers
    with np.errstate(all="ignore"):
        mean = first / known.clip(1e-300)
        return np.array([
            second - mean * first,
            third - mean * (3 * second - 2 * mean * first),
            fourth - mean * (4 * third - mean * (6 * second - 3 * mean * first)),
        ])  # fmt: skip


def _centred(powers: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means, and sums of squares about them. Only the second, which is soon let go, is a view."""
    sums, squares = powers[:2]
    means = np.empty_like(sums)
    for some in strips(means.shape[1], len(means)):
        explained = np.divide(sums[some], known[some].clip(1e-300), out=means[some]) * sums[some]
        squares[some] -= explained
        squares[some] *= squares[some] > 1e-13 * explained  # The rest is rounding.
    return means, squares


def _filled(
    layout: Layout,
    seen: Observation,
    design: Any,
    powers: np.ndarray,
    sums: np.ndarray,
    known: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The sums as they would be with each stratum's mean in its gaps."""
    means, fill = powers[0] / known.clip(1e-300), seen.cleaning.missing.tocoo()
    fill.data = seen.weight[fill.row] * means[layout.stratum_of_row[fill.row], fill.col]
    more = (layout.strata.T @ fill).toarray()
    return powers[:2] + np.array([more, more * means]), sums + (design.T @ fill).toarray()
