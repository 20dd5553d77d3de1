"""Effects that one guide shows and its siblings deny, as an off-target's are."""

from __future__ import annotations

import numpy as np

from knockdag.effects.shifts import Shifts
from knockdag.support.strips import strips

_SEEN = 3.0  # The z-score of an effect, a knockdown or a disagreement that counts.
_FAINT = 2.0


def of_siblings(shifts: Shifts, statistic: np.ndarray) -> tuple[np.ndarray, ...]:
    """The targets, nodes and siblings' z-scores of the effects that stand on one guide.

    `statistic` is regimes × nodes, without the control. An effect of the target grows with each
    guide's knockdown, so a sibling that knocks nothing down denies nothing.
    """
    layout, index = shifts.fit.layout, shifts.fit.screen.index
    sizes = np.bincount(layout.regime_of_unit)
    places = (index.get(next(iter(r)), -1) if len(r) == 1 else -1 for r in layout.regimes[1:])
    own = np.fromiter(places, np.intp)
    knockdown = statistic[np.arange(len(own)), own]
    tested = np.flatnonzero((sizes[1:] > 1) & (own >= 0) & (abs(knockdown) > _SEEN))
    found = [np.zeros((3, 0))]
    for strip in strips(statistic.shape[1] * sizes.max(), len(tested)):
        rows, nodes = np.nonzero(abs(statistic[tested[strip]]) > _SEEN)
        rows = tested[strip][rows]
        kept = (nodes != own[rows]) & (shifts.variance[nodes] > 0)
        rows, nodes = rows[kept], nodes[kept]
        # An entry for each guide of each pair.
        pair = np.repeat(np.arange(len(rows)), sizes[rows + 1])
        units = sizes.cumsum()[rows][pair] + np.arange(len(pair)) - pair.searchsorted(pair)
        row, node = rows[pair], nodes[pair]
        strength = np.nan_to_num(shifts.at(units, own[row]) * np.sign(knockdown[row])).clip(0)
        mean = shifts.at(units, node) * np.sign(statistic[row, node])
        variance = shifts.sampling[units] * shifts.variance[node] + shifts.run_variance[node]
        support, denied = _against_the_lead(pair, strength, mean, variance)
        found.append(np.array([rows, nodes, support])[:, denied])
    rows, nodes, support = np.concatenate(found, axis=1)
    return rows.astype(np.intp), nodes.astype(np.intp), support


def _against_the_lead(
    pair: np.ndarray, strength: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the z-score of all guides but the clearest, and whether they deny that one."""
    weight, mean = np.isfinite(mean) / variance, np.nan_to_num(mean)
    lead = np.lexsort((-mean * np.sqrt(weight), pair))[np.flatnonzero(np.diff(pair, prepend=-1))]
    weight[lead] = 0
    mass = np.bincount(pair, weight * strength**2).clip(1e-300)
    slope, pull = np.bincount(pair, weight * strength * mean) / mass, strength[lead]
    discord = (mean[lead] - pull * slope) / np.sqrt(variance[lead] + pull**2 / mass)
    support = slope * np.sqrt(mass)
    return support, (discord > _SEEN) & (support < _FAINT)
