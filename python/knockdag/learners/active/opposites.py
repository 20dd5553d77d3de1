"""Move sources the other way too, in a system whose mechanisms answer in one direction only."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from knockdag.changes import compare_regimes
from knockdag.contrasts import Contrast
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.values import Values
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import among
from knockdag.screen import CONTROL, Regime
from knockdag.support.labels import Node

_FEWEST_PROBES = 10
_NODES_PER_PROBE = 5
_LOPSIDED = 3  # The ratio of the responses that a mechanism must exceed.


class Opposites:
    """A few sources are probed both ways. If that shows more, every step gets its opposite."""

    def __init__(self, cache: ContrastCache, values: Values, allowed: list[Node]) -> None:
        self._cache, self._values = cache, values
        self._allowed, self._one_sided = allowed, False
        self._tested: object = None

    @cached_property
    def _probes(self) -> list[Node]:
        nodes = [node for node in self._allowed if node in self._values.opposites]
        count = min(max(_FEWEST_PROBES, len(nodes) // _NODES_PER_PROBE), len(nodes))
        return [nodes[number * len(nodes) // count] for number in range(count)]

    def wanted(self, planned: Iterable[Contrast], verdicts: Verdicts) -> Iterator[Regime]:
        """The opposites that are missing, given the contrasts that are about to be run."""
        cache, values = self._cache, self._values
        if not values.opposites:
            return
        self._one_sided = self._one_sided or self._probes_show_more(verdicts)
        keys = cache.moves if self._one_sided else [(node, CONTROL) for node in self._probes]
        moves = {key: list(cache.moves.get(key, ())) for key in keys}
        for source, base, moved in planned:
            if self._one_sided or (source, base) in moves:
                moves.setdefault((source, base), []).append(moved)
        for (source, base), regimes in moves.items():
            stepped = any(values.is_step(source, moved[source]) for moved in regimes)
            if stepped and not any(values.is_opposite(source, moved[source]) for moved in regimes):
                yield base.plus(source, values.opposites[source])

    def _probes_show_more(self, verdicts: Verdicts) -> bool:
        """Whether an opposite changed a child far more than its step did."""
        cache, values = self._cache, self._values
        pairs: list[Regime] = []
        for node in self._probes:
            done = cache.moves.get((node, CONTROL), [])
            steps = [moved for moved in done if values.is_step(node, moved[node])]
            opposites = [moved for moved in done if values.is_opposite(node, moved[node])]
            if steps and opposites:
                pairs += steps[0], opposites[0]
        if not pairs:
            return False
        # Their tests change only with their own rows, or with the variation between runs.
        state = [cache.rows[regime] for regime in pairs], cache.screen.run_variance is None
        if state != self._tested:
            self._tested, self._lopsided = state, self._lopsided_pairs(pairs)
        # Along a chain one direction often fades, and beside another route it may cancel.
        alone = np.array([len(contrast.moved) == 1 for contrast in cache.contrasts])
        children = verdicts.are(Finding.DIRECT) & alone[verdicts.contrast]
        return bool(among(*self._lopsided, verdicts.pairs(children)).any())

    def _lopsided_pairs(self, regimes: list[Regime]) -> tuple[np.ndarray, np.ndarray]:
        """Sources and targets, from each probe's step followed by its opposite."""
        cache = self._cache
        changes = compare_regimes(
            cache.screen, [CONTROL] * len(regimes), regimes, cache.test, threads=cache.threads
        )
        strength = np.fmax(abs(changes.z), changes.shape_z)
        step, opposite = strength[::2], strength[1::2]
        probe, target = np.nonzero(opposite > _LOPSIDED * step + cache.thresholds.certain)
        sources = cache.places([node for regime in regimes[::2] for node in regime])
        return np.array(sources)[probe], target
