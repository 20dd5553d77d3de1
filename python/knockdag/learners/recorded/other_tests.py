"""Arcs that only a test of the user's choice can see, such as an effect on spread alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from knockdag.changes import ChangeTest, compare_regimes
from knockdag.contrasts import critical_z, find_contrasts, isolate
from knockdag.effects import observed
from knockdag.learners.priors import among
from knockdag.learners.recorded.posterior import Posterior
from knockdag.screen import Screen


class TestedArcs(NamedTuple):
    ends: np.ndarray = np.zeros((0, 2), dtype=np.intp)  # Rows of (source, target).
    pvalue: np.ndarray = np.zeros(0)


def changes_without_route(
    screen: Screen,
    test: ChangeTest,
    posterior: Posterior,
    forbidden: np.ndarray,
    alpha: float,
    threads: int,
) -> TestedArcs:
    """The clear changes that no arc and no other such change leads to."""
    means, pairs, size = posterior.means, posterior.pairs, posterior.nnodes
    contrasts = find_contrasts(screen.regimes, means.index)
    if not len(contrasts):
        return TestedArcs()
    bases, moved = zip(*contrasts.regime_pairs(), strict=True)
    z = compare_regimes(observed(screen), bases, moved, test, threads=threads).z
    contrast, target = np.nonzero(np.abs(z) > critical_z(alpha, z.size))
    order = np.argsort(-np.abs(z[contrast, target]))
    ends = np.column_stack([contrasts.source[contrast], target])[order]
    changed, first = np.unique(ends, axis=0, return_index=True)
    pvalue = 2 * special.ndtr(-np.abs(z[contrast, target][order][first]))
    arcs = np.column_stack([pairs.source, pairs.target])[pairs.chosen]
    graph = sparse.csr_array((np.ones(len(arcs)), tuple(arcs.T)), (size, size))
    sources, place = np.unique(changed[:, 0], return_inverse=True)
    reached = np.isfinite(csgraph.dijkstra(graph, indices=sources, unweighted=True))
    new = ~reached[place, changed[:, 1]] & ~among(changed[:, 0], changed[:, 1], forbidden)
    changed, pvalue = changed[new], pvalue[new]
    routes = np.vstack([arcs[arcs[:, 0] < len(means.index)], changed])
    nearest = np.unique(isolate(contrasts, tuple(routes.T), tuple(changed.T)).pair)
    return TestedArcs(changed[nearest], pvalue[nearest])
