"""Effects that one guide shows and its siblings deny, as an off-target's are."""

from __future__ import annotations

import numpy as np

from knockdag.effects.shifts import Shifts

_SEEN = 3.0  # The z-score of an effect, a knockdown or a disagreement that counts.
_FAINT = 2.0


def of_siblings(shifts: Shifts, statistic: np.ndarray) -> tuple[np.ndarray, ...]:
    """The targets, nodes and siblings' z-scores of the effects that stand on one guide.

    `statistic` is regimes × nodes, without the control. An effect of the target grows with each
    guide's knockdown, so a sibling that knocks nothing down denies nothing.
    """
    layout, found = shifts.fit.layout, [np.zeros((3, 0))]
    members = layout.units_of_regime[1:]
    for row, (regime, units) in enumerate(zip(layout.regimes[1:], members, strict=True)):
        own = shifts.fit.screen.index.get(next(iter(regime)))
        if len(units) < 2 or len(regime) > 1 or own is None or not abs(statistic[row, own]) > _SEEN:
            continue
        nodes = np.flatnonzero((abs(statistic[row]) > _SEEN) & (shifts.variance > 0))
        nodes = nodes[nodes != own]
        mean = shifts.at(units[:, None], np.append(own, nodes))
        strength = np.nan_to_num(mean[:, 0] * np.sign(statistic[row, own])).clip(0)[:, None]
        mean = mean[:, 1:] * np.sign(statistic[row, nodes])
        variance = (
            np.outer(shifts.sampling[units], shifts.variance[nodes]) + shifts.run_variance[nodes]
        )
        weight, mean = np.isfinite(mean) / variance, np.nan_to_num(mean)
        lead = (mean * np.sqrt(weight)).argmax(axis=0), np.arange(len(nodes))
        weight[lead] = 0
        mass = (weight * strength**2).sum(axis=0).clip(1e-300)
        slope, pull = (weight * strength * mean).sum(axis=0) / mass, strength[lead[0], 0]
        discord = (mean[lead] - pull * slope) / np.sqrt(variance[lead] + pull**2 / mass)
        support = slope * np.sqrt(mass)
        denied = (discord > _SEEN) & (support < _FAINT)
        found.append(np.array([np.full(len(nodes), row), nodes, support])[:, denied])
    rows, nodes, support = np.concatenate(found, axis=1)
    return rows.astype(np.intp), nodes.astype(np.intp), support
