"""The prior odds that a unit hits a node that its label does not name."""

from __future__ import annotations

import numpy as np

from knockdag.learners.recorded.means import Means
from knockdag.learners.recorded.posterior import WeighedPairs

_HITS_PER_UNIT, _HITS_WEIGHT = 0.03, 6.0  # A first guess, and the units that it is worth.
_FEWEST_GENES = 20  # A guide has more to hit than the few nodes of a small screen.
_LONE_HITS = 0.03  # What is left of the odds of a hit that nothing could tell from an arc.


class OffTargets:
    """A hit shows beside other guides, or where a true arc would have had its edge.

    `by_edges` is the share of the arcs whose effects the edges give.
    """

    def __init__(self, means: Means, by_edges: float, *, common: bool) -> None:
        self._means, self._by_edges = means, by_edges
        self._rate = 1.0 if common else _HITS_PER_UNIT
        self.siblings = np.bincount(means.regime)[means.regime]  # A unit counts itself.

    @property
    def _shown(self) -> np.ndarray:
        return np.where(self.siblings == 1, self._by_edges**2 + _LONE_HITS, 1)

    @property
    def odds(self) -> np.ndarray:
        """For each unit, the log-odds of a hit on any one node."""
        means = self._means
        odds = np.log(self._rate * self._shown / max(means.nmeasured, _FEWEST_GENES))
        barred = (means.is_control & (self.siblings == 1)) | (not means.varies_within.any())
        return np.where(barred, -np.inf, odds)

    def update(self, hits: WeighedPairs, by_edges: float) -> None:
        """The sources of `hits` are units. One counts as far as it could be told from an arc."""
        self._by_edges = by_edges
        nhits = hits.probability @ self._shown[hits.source] + _HITS_PER_UNIT * _HITS_WEIGHT
        self._rate = nhits / (self._means.nunits + _HITS_WEIGHT)
