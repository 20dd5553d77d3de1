"""Background effects: in a real cell, whatever moves also moves everything else a little.

They are no arcs. All units that move a source share them, so more rows do not average them away.
"""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import PairLikelihoods, WeighedPairs

MEDIAN_SQUARE = 0.455  # Of a standard normal.
_MEDIAN_ERROR = 2.9  # Of a median of medians of n such squares, relative, times the root of n.
_FEWEST_SOURCES, _FEWEST_NODES = 3, 10
_ENOUGH_SOURCES, _ENOUGH_NODES = 200, 1000


def fit_background(
    means: Means, arcs: WeighedPairs, likelihoods: PairLikelihoods, active: np.ndarray
) -> float:
    """The variance of a background slope, over the noise of its target: an empirical null.

    It comes from the middle of the z-scores of the pairs that are no arcs, for the median one of
    the `active` sources, so that neither undetected arcs nor a few hubs count.
    """
    sources = np.flatnonzero(active & (likelihoods.column >= 0))
    sources = _spaced(sources, means.noise[sources.clip(max=means.nmeasured - 1)], _ENOUGH_SOURCES)
    nodes = _spaced(np.arange(means.nmeasured), means.noise, _ENOUGH_NODES)
    source, target = np.repeat(sources, len(nodes)), np.tile(nodes, len(sources))
    score, information = likelihoods.of(source, target)
    usable = (information > 1e-6) & (arcs.find(source, target) < 0)
    shape = len(sources), len(nodes)
    information = np.where(usable, information.astype(float), np.nan).reshape(shape)
    told = usable.reshape(shape).sum(axis=1) >= _FEWEST_NODES
    if told.sum() < _FEWEST_SOURCES:
        return 0.0
    squares = score.reshape(shape)[told].astype(float) ** 2 / information[told]
    excess = np.nanmedian(squares, axis=1) / MEDIAN_SQUARE - 1
    excess -= 2 * _MEDIAN_ERROR / np.sqrt(usable.sum())
    weight = np.nanmedian(information[told] * means.noise[nodes], axis=1)
    return max(float(np.median(excess / weight)), 0.0)


def _spaced(nodes: np.ndarray, key: np.ndarray, most: int) -> np.ndarray:
    """A sample that does not depend on the order of the columns."""
    return nodes[np.argsort(key, kind="stable")][:: len(nodes) // most + 1]
