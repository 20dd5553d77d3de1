"""Which arcs the data leave without a direction."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from scipy import special

from knockdag.learners.priors import Priors, among
from knockdag.learners.recorded.posterior import Posterior

_DECISIVE = 2.0  # Minus twice a log-likelihood ratio: odds of about 3 to 1.


def chances_of_reversal(posterior: Posterior, priors: Priors) -> np.ndarray:
    """For each pair whose direction rests on the order search, the chance that it is wrong."""
    pairs, means, hits = posterior.pairs, posterior.means, posterior.off_targets
    arcs = np.flatnonzero(pairs.chosen)
    source, target = pairs.source[arcs], pairs.target[arcs]
    by_order = posterior.is_exact[arcs] & ~among(source, target, priors.known)
    # The order search weighed the means by the slopes. If those are blurred, the means know better.
    shown = np.isin(source, means.own_node) & (pairs.slab_bayes[arcs] >= _DECISIVE)
    by_order &= posterior.is_vouched[arcs] | ~shown
    by_order &= ~among(
        target, source, np.vstack([priors.forbidden, np.column_stack([source, target])])
    )
    margin = np.nan_to_num(np.append(posterior.skeleton.margin, 0)[posterior.edge_of[arcs]])
    hit = np.append(means.own_node, hits.target[hits.chosen])
    touched = np.isin(source, hit) | np.isin(target, hit)
    fixed = ~by_order | (touched & (margin >= _DECISIVE))
    chances = np.zeros(len(pairs.source))
    equivalent = undirected_arcs(source, target, fixed) & ~touched
    chances[arcs] = np.where(equivalent, 0.5, special.expit(-margin.clip(0) / 2) * by_order)
    return chances


def undirected_arcs(source: np.ndarray, target: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The arcs that some Markov equivalent graph turns round, when those in `fixed` cannot turn.

    Colliders fix more arcs, and Meek's four rules carry all these directions as far as they go.
    """
    undirected = ~fixed
    if not undirected.any():
        return undirected
    ends = list(zip(source.tolist(), target.tolist(), strict=True))
    pattern = _Pattern(ends)
    for place, arc in enumerate(ends):
        if fixed[place] or pattern.is_in_collider(*arc):
            pattern.direct(*arc)
            undirected[place] = False
    pending = np.flatnonzero(undirected).tolist()
    while pending:
        for place in pending:
            if pattern.is_compelled(*ends[place]):
                pattern.direct(*ends[place])
                undirected[place] = False
        if undirected[pending].all():
            break
        pending = [place for place in pending if undirected[place]]
    return undirected


class _Pattern:
    def __init__(self, arcs: list[tuple[int, int]]) -> None:
        self._adjacent: dict[int, set[int]] = defaultdict(set)
        self._true_parents: dict[int, set[int]] = defaultdict(set)
        self._parents: dict[int, set[int]] = defaultdict(set)
        self._open: dict[int, set[int]] = defaultdict(set)
        for source, target in arcs:
            self._true_parents[target].add(source)
            for sets in (self._adjacent, self._open):
                sets[source].add(target)
                sets[target].add(source)

    def direct(self, source: int, target: int) -> None:
        self._parents[target].add(source)
        self._open[source].discard(target)
        self._open[target].discard(source)

    def is_in_collider(self, source: int, target: int) -> bool:
        return bool(self._true_parents[target] - self._adjacent[source] - {source})

    def is_compelled(self, source: int, target: int) -> bool:
        adjacent, parents = self._adjacent, self._parents
        if parents[source] - adjacent[target]:
            return True
        if any(source in parents[middle] for middle in parents[target]):
            return True
        sides = self._open[source] & parents[target]
        if any(sides - adjacent[side] - {side} for side in sides):
            return True
        far = self._open[source] - adjacent[target] - {target}
        return any(far & parents[middle] for middle in parents[target] & adjacent[source])
