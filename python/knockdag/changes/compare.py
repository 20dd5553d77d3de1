"""Compare pairs of regimes, on every node at once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.changes.categories import categorical, compare_histograms, discrete
from knockdag.changes.noise import noise_of
from knockdag.changes.pairing import Pairings, once_per_screen, places_of
from knockdag.changes.run_effects import RunEffects, run_effects
from knockdag.changes.runs import log_of
from knockdag.changes.samples import custom_z, ranks_z
from knockdag.screen import CONTROL, Moments, Regime, Screen
from knockdag.support.checks import InputError
from knockdag.support.resources import require_memory, thread_count

# A user's own test takes the two samples of one node, and returns a p-value or a scipy result.
ChangeTest: TypeAlias = (
    Literal["means", "student", "distribution"] | Callable[[np.ndarray, np.ndarray], object]
)
_NAMES = ("means", "student", "distribution")

CERTAIN: float = _core.CERTAIN

# How the level of the distribution test is shared among its parts: with ranks, and with histograms.
_MEANS_SHARE, _SHAPE_SHARE, _RANKS_SHARE = 0.5, 0.1, 0.4
_CELLS_SHARE = 0.25  # As much again goes to the shape.


@dataclass(frozen=True, eq=False)
class Changes:
    """Arrays of comparisons × nodes. Any of them may be a read-only broadcast view.

    `difference` is the second regime's mean less the first's, and `stderr` its standard error.
    `z` is the chosen test's result on the normal scale, with the sign of `difference`: its
    two-sided tail is the p-value. It is NaN where the data cannot tell, and ±CERTAIN for a
    difference without noise. `shape_z`, on the same scale and never negative, is the evidence for
    a change of spread or shape that a test of means leaves out; under other tests it is 0.
    `distance` is the share of a node's rows that changed their cell, where histograms were
    compared. For a node with categories, that is its `difference` too.
    """

    difference: np.ndarray
    stderr: np.ndarray
    z: np.ndarray
    shape_z: np.ndarray
    distance: np.ndarray | None = None

    @property
    def pvalue(self) -> np.ndarray:
        return two_sided(self.z)


def two_sided(z: np.ndarray) -> np.ndarray:
    return 2 * special.ndtr(-abs(z))


def compare_regimes(
    screen: Screen,
    bases: Sequence[Regime],
    moved: Sequence[Regime],
    test: ChangeTest = "means",
    *,
    threads: int | None = None,
) -> Changes:
    """Test each of `moved` against the regime at the same place in `bases`, within batches."""
    check_test(test, exact=screen.exact)
    threads = thread_count(threads)
    require_memory(
        8 * (2 if screen.exact else 4) * len(moved) * len(screen.nodes),
        f"comparing {len(moved):,} regimes on {len(screen.nodes):,} nodes",
        "use fewer variables",
    )
    pairings = Pairings.of(screen, bases, moved)
    used, pairs = pairings.compacted()
    # Asking for every group spares a copy, where the screen was made in one piece.
    whole = 4 * len(used) >= 3 * len(screen)
    moments, pairs = (screen.moments(), pairings) if whole else (screen.moments(used), pairs)
    if screen.exact:
        difference, z = _core.compare_exact(moments.mean, _units(screen), pairs, threads)
        zero = np.broadcast_to(0.0, z.shape)
        return Changes(difference, zero, z, zero)

    student = test == "student"
    small = not student and _has_few_rows(moments, pairs)
    noise = noise_of(screen) if small else None
    if noise and not whole:
        noise = noise._replace(inflation=noise.inflation[used])
    changes = Changes(*_core.compare_summaries(moments.arrays, pairs, student, noise, threads))
    if small:
        _confirm_set_values(screen, moved, changes)
    effects, damping = run_effects(screen, pairings), np.ones(1)
    if effects is not None:
        changes, damping = _with_run_effects(changes, effects)
    size, shape_z = None, np.broadcast_to(0.0, changes.z.shape)
    logged = log_of(screen) is not None
    if callable(test):
        size = damping * custom_z(screen, pairings, test)
    elif test == "distribution" and not logged:
        of_ranks = damping * ranks_z(screen, pairings, threads), _RANKS_SHARE / _core.RANK_SCORES
        size = _strongest((changes.z, _MEANS_SHARE), (changes.shape_z, _SHAPE_SHARE), of_ranks)
    if size is not None:
        z = np.where(changes.difference < 0, -size, size)
        changes = Changes(changes.difference, changes.stderr, z, shape_z)
    if callable(test):
        return changes
    tested = categorical(screen) if student else discrete(screen) | (logged and test != "means")
    return _with_histograms(screen, pairings, changes, tested, effects)


def _with_run_effects(changes: Changes, effects: RunEffects) -> tuple[Changes, np.ndarray]:
    """The changes with wider errors, and the factor by which that shrinks any other z-score."""
    difference = changes.difference - np.where(changes.difference != 0, effects.offset, 0)
    variance = changes.stderr**2 + effects.variance
    stderr, widened = np.sqrt(variance), (effects.variance > 0) | (effects.doubt > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = effects.capped(abs(difference) / stderr, variance)
        damping = np.where(stderr > 0, changes.stderr / stderr, 1)
    # The test of the rows alone knows their skew and ties, but not the trend.
    size = np.where(effects.offset == 0, np.minimum(size, abs(changes.z)), size)
    z = np.where(widened & (stderr > 0), np.copysign(size, difference), changes.z)
    return Changes(difference, stderr, z, damping * changes.shape_z), damping


def _with_histograms(
    screen: Screen,
    pairings: Pairings,
    changes: Changes,
    tested: np.ndarray,
    effects: RunEffects | None,
) -> Changes:
    if not tested.any():
        return changes
    nodes, text = np.flatnonzero(tested), categorical(screen)
    found, of_text = compare_histograms(screen, pairings, nodes, effects), text[tested]
    means_z = changes.z[:, nodes]
    shape_z = np.where(discrete(screen), 0, changes.shape_z)[:, nodes]
    of_shape = shape_z / np.sqrt(np.nan_to_num(found.inflation, nan=1))
    of_either = np.maximum(np.nan_to_num(found.z), of_shape)
    size = _strongest((means_z, _MEANS_SHARE), (of_either, _CELLS_SHARE))
    changes.z[:, nodes] = np.where(of_text, found.z, np.copysign(size, means_z))
    changes.difference[:, text] = found.distance[:, of_text]
    changes.stderr[:, text] = found.stderr[:, of_text]
    shape_z = changes.shape_z.copy()
    shape_z[:, nodes] = 0
    distance = np.full(shape_z.shape, np.nan)
    distance[:, nodes] = found.distance
    return Changes(changes.difference, changes.stderr, changes.z, shape_z, distance)


def _strongest(*parts: tuple[np.ndarray, float]) -> np.ndarray:
    """|z| of the strongest of several tests, each with its share of the level (Bonferroni)."""
    tails = (special.log_ndtr(-abs(z)) - np.log(share) for z, share in parts)
    z = np.maximum(-special.ndtri_exp(np.minimum(functools.reduce(np.minimum, tails), 0)), 0)
    return np.where(abs(parts[0][0]) == CERTAIN, CERTAIN, z)


def check_test(test: object, *, exact: bool = False) -> None:
    """Refuse a test that does not exist, or that exact means cannot serve."""
    if not callable(test) and not (isinstance(test, str) and test in _NAMES):
        raise InputError(
            f"test is {test!r}; give one of {', '.join(map(repr, _NAMES))}, "
            "or a function of two samples that returns a p-value"
        )
    if exact and test not in ("means", "student"):
        raise InputError(
            f"test is {test!r}, which needs rows, and exact means have none; "
            "use test='means', or sample the system"
        )


def _has_few_rows(moments: Moments, pairs: Pairings) -> bool:
    """Whether, for some node, a regime may have too few rows to do without the others' help."""
    fewest = moments.count.min(axis=1, initial=_core.AMPLE_ROWS)
    if (fewest == _core.AMPLE_ROWS).all():
        return False
    totals = np.append(0, np.minimum(fewest[pairs.first], fewest[pairs.second]).cumsum())
    return bool((np.diff(totals[pairs.start]) < _core.AMPLE_ROWS).any())


def _confirm_set_values(screen: Screen, moved: Sequence[Regime], changes: Changes) -> None:
    """Two small constant groups may be chance ties, but not where the node was set to a number."""
    doubted = (changes.stderr == 0) & (changes.difference != 0) & (abs(changes.z) < CERTAIN)
    for row, column in np.argwhere(doubted):
        if isinstance(moved[row].get(screen.nodes[column]), Real):
            changes.z[row, column] = np.copysign(CERTAIN, changes.difference[row, column])


@once_per_screen
def _units(screen: Screen) -> np.ndarray:
    """A magnitude for each node, against which a mean near zero is seen to be rounding."""
    places = places_of(screen)
    control = screen.moments(list(places.get(CONTROL, {}).values())).mean
    units = abs(control).max(axis=0, initial=0)
    for regime in places:
        if len(regime) == 1:
            ((node, value),) = regime.items()
            if isinstance(value, Real) and node in screen.index:
                units[screen.index[node]] = max(units[screen.index[node]], abs(value))
    return units
