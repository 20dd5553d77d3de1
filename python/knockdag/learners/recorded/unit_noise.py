"""Wells and samples that are noisier than others in every node: limma's array weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

if TYPE_CHECKING:
    from knockdag.effects import Shifts

_FEWEST_NODES, _ENOUGH_NODES, _FEWEST_UNITS = 8, 200, 3
_QUIETEST = 0.1
_MOST_INDEPENDENT = 10  # Nodes vary together, so more of them are worth no more than these.


def noise_of_units(shifts: Shifts, varies: np.ndarray) -> np.ndarray:
    """Each unit's variance over the usual: the median over the nodes, less what chance explains."""
    noise, logs = shifts.fit.noise, np.zeros(len(shifts.units))
    nodes = np.flatnonzero(varies & (noise.variance > 0))
    # The counts that are least blurred by counting, whatever the order of the columns.
    nodes = nodes[np.lexsort((noise.variance[nodes], noise.poisson[nodes]))[:_ENOUGH_NODES]]
    if shifts.additive or len(nodes) < _FEWEST_NODES:
        return np.exp(logs)
    df = noise.own_df[:, nodes]
    told = np.median(df, axis=1) >= 1
    if told.sum() < _FEWEST_UNITS:
        return np.exp(logs)
    df, ratio = df[told], noise.ratio[:, nodes][told]
    ratio = np.nanmedian(np.where(df >= 1, ratio, np.nan), axis=1)
    df = np.median(df, axis=1)
    found = np.log((ratio * df / special.chdtri(df, 0.5)).clip(_QUIETEST))
    error = np.pi / 2 * special.polygamma(1, df / 2) / min(len(nodes), _MOST_INDEPENDENT)
    # Knockouts make their descendants quieter, so only the louder half tell how units differ.
    spread = max(np.mean(2 * found.clip(0) ** 2 - error), 0)
    logs[told] = found * spread / (spread + error)
    return np.exp(logs)
