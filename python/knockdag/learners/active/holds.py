"""Hold nodes at other values before a pair is called absent: they may have closed a gate."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.gates import GATING, gating_of
from knockdag.learners.active.rounds import Limits
from knockdag.learners.active.stillness import hardly_varied
from knockdag.learners.active.values import Values
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.screen import Regime
from knockdag.support.labels import Node

_PROBES = 2


def second_holds(
    cache: ContrastCache, values: Values, verdicts: Verdicts, limits: Limits
) -> list[tuple[Node, Regime]]:
    """The sources to move again, each with its held nodes at their second values.

    These are the ones whose target hardly varied or is gated by a held node, and a few probes. If
    an arc has shown under some held values and not under others, they are all of them.
    """
    held = np.zeros(len(cache.contrasts) + 1, dtype=bool)
    held[:-1] = [len(c.moved) > 1 and limits.allow(cache.places(c.moved)) for c in cache.contrasts]
    absent = np.flatnonzero(verdicts.are(Finding.ABSENT) & held[verdicts.contrast])
    absent = absent[np.argsort(verdicts.contrast[absent], kind="stable")]
    numbers, targets = verdicts.contrast[absent], verdicts.target[absent]
    gating = gating_of(cache, values)
    urgency = np.where(hardly_varied(cache, numbers, targets), math.inf, 1.0)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
    for some in itertools.starmap(slice, itertools.pairwise(starts)):
        for node in cache.contrasts[numbers[some.start]].held & values.sides.keys():
            urgency[some] = np.maximum(urgency[some], gating(node).ratio[targets[some]])

    ndone = sum(
        base != values.holding(list(base))
        for _, base in cache.moves
        if base.keys() <= values.holds.keys()
    )
    every, wanted = _interacts(cache, verdicts), dict[tuple[Node, Regime], None]()
    for at in np.argsort(-urgency, kind="stable").tolist():
        if not every and ndone + len(wanted) >= _PROBES and urgency[at] <= GATING:
            break
        source, _, moved = cache.contrasts[numbers[at]]
        first = values.holding([node for node in moved if node != source])
        second = {node: values.second_holds.get(node, to) for node, to in first.items()}
        for node in filter(values.sides.__contains__, first):
            ends, side, ratio, _ = gating(node)
            # A gate is opened wide. Otherwise a far value would more likely saturate the target.
            wide, side = ratio[targets[at]] > GATING, side[targets[at]]
            second[node] = ends[side][node] if wide else values.sides[node][side]
        if second != first and (key := (source, Regime(second))) not in cache.moves:
            wanted[key] = None
    return list(wanted)


def _interacts(cache: ContrastCache, verdicts: Verdicts) -> bool:
    """Whether a clear arc showed nothing with the same nodes held at other values."""
    direct, thresholds = verdicts.are(Finding.DIRECT), cache.thresholds
    for number, target in zip(verdicts.contrast[direct], verdicts.target[direct], strict=True):
        source, _, moved = contrast = cache.contrasts[number]
        if len(moved) == 1 or len(family := cache.families[source, contrast.held]) == 1:
            continue
        strengths = cache.core.responses(family, [target] * len(family))[0].tolist()
        best: dict[Regime, float] = defaultdict(float)
        for other, strength in zip(family, strengths, strict=True):
            held = cache.contrasts[other].moved.without(source)
            best[held] = max(best[held], strength)
        if min(best.values()) < thresholds.doubt < thresholds.certain < max(strengths):
            return True
    return False
