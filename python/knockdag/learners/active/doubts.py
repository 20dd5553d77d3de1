"""Pairs that the rows point to and no experiment could settle, and what follows from them."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.stillness import hardly_varied
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import Priors, among, pair_keys

Doubts: TypeAlias = dict[tuple[int, int], Finding]


def unrefuted_routes(cache: ContrastCache, verdicts: Verdicts) -> Doubts:
    """The pairs that responded faintly, and those that lie beside a direct arc and were tested only
    while their target stood still."""
    faint = verdicts.are(Finding.FAINT)
    strength = cache.core.responses(verdicts.contrast[faint], verdicts.target[faint])[0]
    faint[faint] = strength >= cache.thresholds.faint
    doubts = dict.fromkeys(map(tuple, verdicts.pairs(faint).tolist()), Finding.FAINT)
    if not cache.discrete.any():
        return doubts
    above, absent = verdicts.ancestors(), verdicts.are(Finding.ABSENT)
    beside = np.zeros_like(above)
    for source, target in verdicts.pairs(verdicts.are(Finding.DIRECT)).tolist():
        beside[:, target] |= above[source] & ~above[target]
    contrast = np.repeat(cache.core.plainest()[:, None], len(above), axis=1)
    contrast[verdicts.source, verdicts.target] = np.where(absent, verdicts.contrast, -1)
    np.fill_diagonal(contrast, -1)
    pairs = np.argwhere(beside & (contrast >= 0))
    still = pairs[hardly_varied(cache, contrast[tuple(pairs.T)], pairs[:, 1])]
    return doubts | dict.fromkeys(map(tuple, still.tolist()), Finding.STILL)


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
        # A hold that stills the target shows no more that the arc is absent than that it is not.
        gone = direct[finding[direct] == Finding.ABSENT]
        finding[gone[hardly_varied(cache, contrast[gone], target[gone])]] = Finding.TANGLED
    places = np.flatnonzero(doubted & (finding == Finding.ABSENT))
    finding[places] = [doubts[source[at], target[at]] for at in places]
    return Verdicts(source, target, finding, contrast, verdicts.component)
