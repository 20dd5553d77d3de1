"""The chance that a pair is an arc, with priors from the pairs that the run has settled."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockdag.contrasts import arc_probability
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.verdicts import Finding, Verdicts, any_of

_PRIOR_PAIRS = 4  # The weight of the whole graph's density in the share of arcs beside a route.


class Chances(NamedTuple):
    """The share of arcs among all pairs and among those with another route; the scale of |z|."""

    density: float
    beside_route: float
    usual_z: float
    doubt_z: float

    @classmethod
    def fitted(cls, cache: ContrastCache, verdicts: Verdicts) -> Chances:
        direct = verdicts.are(Finding.DIRECT)
        nsources = np.count_nonzero(cache.core.plainest() >= 0)
        density = (direct.sum() + 1) / (nsources * (len(cache.screen.nodes) - 1) + 2)
        routed = _arcs_beside_routes(verdicts, direct)
        settled = routed + np.count_nonzero(verdicts.are(Finding.ABSENT))
        beside_route = (routed + _PRIOR_PAIRS * min(2 * density, 0.5)) / (settled + _PRIOR_PAIRS)
        strength = cache.core.responses(verdicts.contrast[direct], verdicts.target[direct])[0]
        # Arcs too weak to show are taken to lie as densely as those that barely did.
        level = cache.thresholds.arc
        barely = (np.count_nonzero(strength < 3 * level) + 0.5) / (len(strength) + 1)
        usual = math.sqrt(2 / math.pi) * 2 * level / barely
        return cls(min(density, 0.5), beside_route, usual, cache.thresholds.doubt)

    def of(self, finding: np.ndarray, descends: np.ndarray, strength: np.ndarray) -> np.ndarray:
        """`descends` marks the pairs of an ancestor and a descendant."""
        prior = np.where(descends, self.beside_route, self.density)
        tested = any_of(finding, Finding.ABSENT, Finding.DIRECT, Finding.SHAPE_ONLY)
        tested |= finding == Finding.UNSEARCHED
        # Without a response, these say that the test had no power, which is no evidence.
        tested |= any_of(finding, Finding.DOUBTFUL, Finding.FAINT) & (strength >= self.doubt_z)
        chance = arc_probability(prior, np.where(tested, strength, np.nan), self.usual_z)
        either = any_of(finding, Finding.CANDIDATE, Finding.JOINT, Finding.DEPENDENT)
        chance[either] = 0.5
        chance[any_of(finding, Finding.UPSTREAM, Finding.CONTRADICTED)] *= self.density
        chance[finding == Finding.KNOWN], chance[finding == Finding.FORBIDDEN] = 1, 0
        return chance


def _arcs_beside_routes(verdicts: Verdicts, direct: np.ndarray) -> int:
    """The number of direct arcs whose target lies below another child of their source."""
    size = len(verdicts.component)
    arcs, paths = (
        sparse.csr_array((np.ones(some.sum()), tuple(verdicts.pairs(some).T)), (size, size))
        for some in (direct, verdicts.ancestral)
    )
    return (arcs @ paths).multiply(arcs).count_nonzero()
