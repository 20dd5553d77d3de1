"""Pairs that the rows point to and no experiment could settle, and what follows from them."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import Priors, among, pair_keys

Doubts: TypeAlias = dict[tuple[int, int], Finding]


def with_routes(above: np.ndarray, doubts: Doubts) -> tuple[np.ndarray, np.ndarray]:
    """The ancestors if the doubted pairs were arcs, and those of the pairs that close no loop."""
    above, routes = above.copy(), []
    for (source, target), finding in sorted(doubts.items(), key=lambda item: (-item[1], item[0])):
        if finding != Finding.BALANCED and not above[target, source]:
            routes.append((source, target))
            sources = np.append(np.flatnonzero(above[:, source]), source)
            above[sources] |= above[target]
            above[sources, target] = True
    return above, np.array(routes, dtype=np.int64).reshape(-1, 2)


def with_doubts(
    cache: ContrastCache, priors: Priors, verdicts: Verdicts, doubts: Doubts
) -> Verdicts:
    """The verdicts, in which no doubted pair is absent, or is taken to be closed as a route."""
    if not doubts:
        return verdicts
    ends = np.array(list(doubts), dtype=verdicts.source.dtype)
    new = ends[~among(ends[:, 0], ends[:, 1], np.column_stack(verdicts[:2]))]
    extra = *new.T, np.full(len(new), Finding.ABSENT), cache.core.plainest()[new[:, 0]]
    source, target, finding, contrast = map(np.append, verdicts[:4], extra)
    doubted = among(source, target, ends)

    above, routes = with_routes(verdicts.ancestors(), doubts)
    if len(routes):
        # Only the direct arcs are judged again: a route that is merely possible opens no pair.
        standing = (finding != Finding.ABSENT) | among(source, target, routes)
        above[source[standing], target[standing]] = False
        refuted = np.concatenate([priors.forbidden, np.argwhere(above)])
        known = np.concatenate([priors.known, routes])
        again = Verdicts(*cache.core.judge(known, refuted, cache.thresholds))
        direct = np.flatnonzero(finding == Finding.DIRECT)
        _, here, there = np.intersect1d(
            pair_keys(source[direct], target[direct]), pair_keys(*again[:2]), return_indices=True
        )
        finding[direct[here]], contrast[direct[here]] = again.finding[there], again.contrast[there]
    places = np.flatnonzero(doubted & (finding == Finding.ABSENT))
    finding[places] = [doubts[source[at], target[at]] for at in places]
    return Verdicts(source, target, finding, contrast, verdicts.component)
