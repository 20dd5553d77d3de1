"""Targets that varied too little in a contrast to have shown a response."""

from __future__ import annotations

import functools

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.screen import CONTROL, Group
from knockdag.support.labels import Node

_FEWEST_EVENTS = 5  # In a run; with fewer, even three times as many would go unnoticed.
_RARE = 0.05


def hardly_varied(cache: ContrastCache, numbers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each target all but kept to one level, in its contrast and all of that family."""
    still, log = np.zeros(len(numbers), dtype=bool), cache.log
    if log is None or log.cells is None or cache.published:
        return still
    # A constant that is not discrete has a single cell, and may be an output without noise.
    constant = ~log.cells.discrete & (log.cells.sizes == 0)
    if constant.any():
        free = np.array([[n not in g.regime for n in cache.nodes] for g in cache.screen.groups])
        moments = cache.screen.moments()
        moved = (moments.variance > 0) | (
            moments.mean != moments.mean[cache.screen.position(Group(CONTROL))]
        )
        still = (constant & ~(moved & free).any(axis=0))[targets]
    asked = np.flatnonzero(log.cells.discrete[targets])
    distinct, which = np.unique(numbers[asked], return_inverse=True)

    @functools.cache
    def still_in(source: Node, held: frozenset[Node]) -> np.ndarray:
        family = cache.families[source, held]
        regimes = {regime for number in family for regime in cache.contrasts[number][1:]}
        counts = log.histograms([Group(regime) for regime in regimes])
        rows = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        other = 1 - (counts / rows).mean(axis=0).max(axis=-1)
        return other < min(_FEWEST_EVENTS / rows[:, 0].min(), _RARE)

    if len(asked):
        contrasts = [cache.contrasts[number] for number in distinct]
        table = np.array([still_in(contrast.source, contrast.held) for contrast in contrasts])
        still[asked] = table[which, targets[asked]]
    return still
