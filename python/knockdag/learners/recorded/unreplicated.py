"""The odds of each arc in a screen with one row for each regime, whose noise is in the measuring.

Correlation says nothing there, and no single change is certain. So each change is weighed as
noise, as passed on through other nodes, or as an arc, and sources learn how often they have arcs.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from knockdag.learners.recorded.problem import Problem
from knockdag.learners.recorded.shifts import CLEAR, Shifts

_FEWEST_SOURCES = 8
_CLEAR_CHANGE = 5.0
_ROUNDS = 8
_EFFECT = 25.0  # The variance of a direct change, in units of the noise.
_CURVATURE = 0.3  # The variance of a passed-on change, as a share of its square.
_INDIRECT = 0.5  # The weight of evidence from the regimes of a source's ancestors.
_PRIOR_ARCS, _PRIOR_PAIRS = 0.2, 8.0
_BLOCK_VALUES = 1 << 18


def odds_from_changes(problem: Problem) -> np.ndarray | None:
    """Log-odds as sources × measured nodes, NaN for a source that no regime targets alone.

    None if the regressions suit the screen: it has replicates, or its noise follows the arcs.
    """
    shifts, levers = problem.shifts, problem.shifts.levers
    single = np.flatnonzero(levers.isolates & (levers.base == 0))
    sources, number = np.unique(levers.source[single], return_inverse=True)
    replicated = np.median(shifts.sizes) > 2 or problem.scatter.df.max() > 2 * len(shifts.sizes)
    if replicated or shifts.screen.exact or len(sources) < _FEWEST_SOURCES:
        return None
    z = _standardised(shifts)
    # The regimes of one source count by how far they moved it.
    moved = levers.moved[single]
    step = z[moved, levers.source[single].clip(max=shifts.nmeasured - 1)]
    share = np.where(levers.source[single] < shifts.nmeasured, np.abs(step).clip(1), 1)
    share = np.where(step < -CLEAR, -share, share) if len(single) > len(sources) else share
    share = share / np.sqrt(np.bincount(number, share**2))[number]
    changes = np.zeros((shifts.nnodes, shifts.nmeasured))
    np.add.at(changes, sources[number], share[:, None] * z[moved])
    own = changes.diagonal().copy()
    np.fill_diagonal(changes, 0)
    slopes = changes[: len(own)] / np.where(np.abs(own) > CLEAR, own, np.inf)[:, None]
    if _noise_follows_arcs(z, changes, slopes):
        return None
    barred = np.ones(changes.shape, dtype=bool)
    barred[sources] = shifts.constant
    np.fill_diagonal(barred, True)
    barred[tuple(problem.forbidden.T)] = True
    odds = _posterior(changes, slopes, barred)
    odds[~np.isin(np.arange(len(odds)), sources)] = np.nan
    return odds


def _standardised(shifts: Shifts) -> np.ndarray:
    """Regimes × nodes, against the bulk of the regimes, most of which leave a node alone."""
    measured = slice(shifts.nmeasured)
    values, roots = shifts.shift[measured].T, np.sqrt(shifts.counts.T)
    bulk = np.ma.masked_array(values, shifts.targeted[measured].T | (roots == 0))
    centre = np.ma.median(bulk, axis=0)
    spread = np.ma.median(abs(bulk - centre) * roots, axis=0) / special.ndtri(0.75)
    spread = np.ma.where(spread > 0, spread, (bulk * roots).std(axis=0))
    for _ in range(3):
        kept = np.ma.masked_where((abs(bulk - centre) * roots > CLEAR * spread).filled(True), bulk)
        centre = kept.mean(axis=0)
        trimmed = ((kept - centre) * roots).std(axis=0, ddof=1) * 1.015
        spread = np.ma.where(trimmed > 0, trimmed, spread)
    return ((values - centre) * roots / spread).filled(0)


def _noise_follows_arcs(z: np.ndarray, changes: np.ndarray, slopes: np.ndarray) -> bool:
    """Whether a source's noise shows in what it clearly changes, at half the slope or more."""
    source, target = np.nonzero((np.abs(changes[: len(slopes)]) > _CLEAR_CHANGE) & (slopes != 0))
    noise = z * (np.abs(z) < CLEAR)
    slope = slopes[source, target]
    seen = (noise.T @ noise)[source, target] / len(noise)
    return len(source) < _FEWEST_SOURCES / 2 or np.median(seen / slope.clip(-1, 1)) > 0.5


def _student(residual: np.ndarray, variance: np.ndarray | float, df: float) -> np.ndarray:
    return -(np.log(variance) + (df + 1) * np.log1p(residual**2 / (variance * df))) / 2


def _as_noise(residual: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return _student(residual, variance, 15)


def _as_arc(residual: np.ndarray, variance: np.ndarray | float) -> np.ndarray:
    return _student(residual, variance + _EFFECT, 4)


def _posterior(changes: np.ndarray, slopes: np.ndarray, barred: np.ndarray) -> np.ndarray:
    """Iterates between the chance that each change is real and the chance that it is an arc."""
    nmeasured, quiet = len(slopes), _as_noise(changes, 1.0)
    alone = _as_arc(changes, 0.0) - quiet
    rate = np.full((len(changes), 1), 0.02)
    real = special.expit(alone - 3)
    arc = real * ~barred / 2
    for _ in range(_ROUNDS):
        certainty = sparse.csr_array(real * (real > 0.05))
        signal = certainty.multiply(changes).tocsr()
        chance = arc[:nmeasured]
        doubt = slopes**2 * chance * (1 - (1 - _CURVATURE) * chance)
        passed_on = signal @ (chance * slopes)
        variance = 1 + signal.power(2) @ doubt + certainty.power(2) @ (chance * slopes) ** 2
        residual = changes - passed_on
        explained = _as_noise(residual, variance)
        evidence = _as_arc(residual, variance) - explained
        fit = residual, variance, rate
        evidence[:nmeasured] += _INDIRECT * _from_ancestors(signal, fit, slopes, chance, doubt)
        evidence[barred] = -np.inf
        for _ in range(5):
            arcs = special.expit(evidence + special.logit(rate)).sum(axis=1, keepdims=True)
            rate = (arcs + _PRIOR_ARCS) / (nmeasured + _PRIOR_PAIRS)
        odds = evidence + special.logit(rate)
        arc = (arc + special.expit(odds)) / 2
        indirect = explained - quiet + np.log(np.minimum(passed_on**2, 1) + 1e-9)
        real = special.expit(np.logaddexp(alone + special.logit(rate), indirect))
    return odds


def _from_ancestors(
    signal: sparse.csr_array,
    fit: tuple[np.ndarray, np.ndarray, np.ndarray],
    slopes: np.ndarray,
    chance: np.ndarray,
    doubt: np.ndarray,
) -> np.ndarray:
    """The evidence for each arc from the other regimes that moved its source."""
    entries, total = signal.tocoo(), np.zeros(slopes.shape)
    step = _BLOCK_VALUES // len(slopes) + 1
    for start in range(0, entries.nnz, step):
        regime, source, shift = (x[start : start + step] for x in (*entries.coords, entries.data))
        residual, variance, rate = (table[regime] for table in fit)
        expected = shift[:, None] * slopes[source]
        without = residual + expected * chance[source]
        variance = (variance - shift[:, None] ** 2 * doubt[source]).clip(1)
        wider = variance + _CURVATURE * expected**2 + slopes[source] ** 2
        # The regime's own target may have an arc to the same node.
        either = [
            np.logaddexp(_as_noise(*case) + np.log1p(-rate), _as_arc(*case) + np.log(rate))
            for case in ((without - expected, wider), (without, variance))
        ]
        evidence = either[0] - either[1]
        evidence[np.arange(len(slopes)) == regime[:, None]] = 0
        np.add.at(total, source, evidence)
    return total
