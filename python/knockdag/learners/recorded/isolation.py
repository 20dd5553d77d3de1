"""Pairs of regimes that isolate an arc, whose test overrules the regressions."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.learners.recorded.candidates import Candidates, as_lists, strongest
from knockdag.learners.recorded.equations import Equations
from knockdag.learners.recorded.shifts import CLEAR, Shifts
from knockdag.support.normal import z_for

_BY_DETOUR = 2
_MOST_ROUNDS = 4
_SHARE = 0.2  # Of alpha: the regressions have had their chance to err already.


class Tests(NamedTuple):
    """For each arc, the best lever that isolates it, or -1, with what that lever showed."""

    lever: np.ndarray
    z: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray


class Isolation:
    """The levers under which the regime's other targets stayed where they were.

    A change counts even if the source's measured level did not move, since an inhibitor or a
    frameshift can leave it as it was. No change counts against an arc only if it did move.
    """

    def __init__(self, equations: Equations) -> None:
        self.equations, self.shifts = equations, equations.shifts
        shifts, levers = self.shifts, self.shifts.levers
        held = sparse.csr_array(shifts.targeted.T)[levers.base].tocoo()
        measured = held.col < shifts.nmeasured
        lever, node = held.row[measured], held.col[measured]
        slipped = lever[np.abs(shifts.z[levers.row[lever], node]) > CLEAR]
        usable = levers.isolates.copy()
        usable[slipped] = False
        self.usable = usable
        self._held = as_lists(held.row, held.col, len(usable))
        self._inflation = equations.means.misfit.inflation(shifts)
        self._z = equations.means.misfit.lever_z(shifts)

    def routes(self, arcs: Candidates) -> np.ndarray:
        """Levers × measured nodes: how these arcs lead there from the source, as bits."""
        shifts = self.shifts
        children = as_lists(arcs.source, arcs.target, shifts.nnodes)
        threads = self.equations.problem.threads
        routes = _core.routes_from(children, shifts.levers.source, self._held, threads)
        return routes.reshape(-1, shifts.nnodes)[:, : shifts.nmeasured]

    def tests(self, arcs: Candidates, graph: Candidates) -> Tests:
        """Test `arcs` with the levers that hold every other route in `graph`."""
        shifts, levers = self.shifts, self.shifts.levers
        usable = np.flatnonzero(self.usable)
        of_source = (np.ones(len(usable)), (levers.source[usable], usable))
        pairs = sparse.csr_array(of_source, (shifts.nnodes, len(self.usable)))[arcs.source].tocoo()
        arc, lever, target = pairs.row, pairs.col, arcs.target[pairs.row]
        row, source, moved = levers.row[lever], levers.source[lever], levers.moved[lever]
        step = shifts.shift[source, moved] - shifts.shift[source, levers.base[lever]]
        step = np.where(shifts.lever_moved[lever] & (step != 0), step, np.nan) * shifts.unit[target]
        inflation = self._inflation[lever, 0]
        # A few rows can understate their own spread, and the most precise test would be theirs.
        sampling = (1 / shifts.sizes[[moved, levers.base[lever]]].clip(1)).sum(axis=0)
        least = (
            np.sqrt(shifts.variance[target] * sampling) * shifts.unit[target] * (sampling > 0.05)
        )
        stderr = np.maximum(shifts.changes.stderr[row, target], least) * inflation / np.abs(step)
        z = np.where(np.isnan(shifts.changes.z[row, target]), np.nan, self._z[lever, target])
        alone = (self.routes(graph)[lever, target] & _BY_DETOUR == 0) & np.isfinite(z)
        alone = np.flatnonzero(alone & ~shifts.targeted[target, moved])
        # The clearest change decides or, failing any, the most precise test.
        merit = np.where(np.abs(z) > CLEAR, np.abs(z), -np.nan_to_num(stderr, nan=np.inf))
        best = alone[strongest(arc[alone], merit[alone], 1)]
        found = np.full((4, len(arcs)), np.nan)
        found[0] = -1
        effect = shifts.changes.difference[row, target] / step
        found[:, arc[best]] = lever[best], z[best], effect[best], stderr[best]
        return Tests(found[0].astype(np.intp), *found[1:])

    def ratio_errors(self, tests: Tests, clear: np.ndarray) -> np.ndarray:
        """The standard errors of clear effects, each a target's change over its source's."""
        shifts, lever = self.shifts, tests.lever[clear]
        source = shifts.levers.source[lever]
        own = shifts.z[shifts.levers.row[lever], source.clip(max=shifts.nmeasured - 1)]
        own = np.where(source < shifts.nmeasured, np.abs(own).clip(CLEAR), np.inf)
        return np.abs(tests.effect[clear]) * np.hypot(1 / tests.z[clear], 1 / own)

    def overrule(self) -> Candidates:
        """Remove the arcs that a test refutes, and add those that nothing else can explain.

        Returns the arcs removed.
        """
        equations = self.equations
        removed = equations.fit.candidates[np.zeros(len(equations.fit.candidates), dtype=bool)]
        for _ in range(_MOST_ROUNDS):
            arcs = equations.fit.candidates[equations.fit.selected]
            refuted = arcs[self._refuted(arcs)]
            missed = self._missed(arcs, removed)
            if not len(refuted) and not len(missed):
                break
            equations.impose(missed, refuted.ends)
            removed = removed.plus(refuted.source, refuted.target)
        return removed

    def _refuted(self, arcs: Candidates) -> np.ndarray:
        equations, tests = self.equations, self.tests(arcs, arcs)
        effect, stderr = (
            x[equations.fit.selected] for x in (equations.fit.effect, equations.stderr)
        )
        bar = z_for(_SHARE * equations.problem.alpha, len(arcs)) * np.hypot(tests.stderr, stderr)
        unexpected = np.abs(tests.effect - effect) > bar
        small = np.abs(tests.effect) < np.abs(effect) / 2
        imposed = np.isinf(equations.log_odds[equations.fit.selected])
        return (np.abs(tests.z) < CLEAR) & unexpected & small & ~imposed

    def _missed(self, arcs: Candidates, removed: Candidates) -> np.ndarray:
        """Changes that no route explains, less those that a nearer one of them would."""
        shifts, problem = self.shifts, self.equations.problem
        changed = np.abs(self._z) > self.equations.thresholds(shifts.levers.source, _SHARE)[:, None]
        lever, target = np.nonzero(changed & (self.routes(arcs) == 0) & self.usable[:, None])
        source = shifts.levers.source[lever]
        allowed = removed.plus(*problem.forbidden.T).find(source, target) < 0
        lever, source, target = lever[allowed], source[allowed], target[allowed]
        if not len(lever):
            return np.zeros((0, 2), dtype=np.intp)
        # The last sources go first, and each tries its earliest targets first; in a loop, the
        # one that changed most.
        loop = arcs.loops()
        depth = np.full(len(loop), len(loop))
        np.minimum.at(depth, loop, arcs.rank)
        order = np.lexsort(
            (-np.abs(self._z[lever, target]), depth[loop[target]], lever, -arcs.rank[source])
        )
        children = defaultdict(list)
        for start, end in zip(arcs.source.tolist(), arcs.target.tolist(), strict=True):
            children[start].append(end)
        offsets, held = self._held
        missed = []
        for number, places in itertools.groupby(order.tolist(), lever.__getitem__):
            start = int(shifts.levers.source[number])
            reached = set(held[offsets[number] : offsets[number + 1]].tolist())
            _spread(children, start, reached)
            for end in target[list(places)].tolist():
                if end not in reached:
                    children[start].append(end)
                    missed.append((start, end))
                    _spread(children, end, reached)
        return np.array(missed, dtype=np.intp).reshape(-1, 2)


def _spread(children: dict[int, list[int]], start: int, reached: set[int]) -> None:
    waiting = [start]
    reached.add(start)
    while waiting:
        new = set(children[waiting.pop()]) - reached
        reached |= new
        waiting += new


def unmoved_nodes(shifts: Shifts, alpha: float) -> np.ndarray:
    """Which measured nodes were targeted, with no sign of it in them or in any other node."""
    levers = shifts.levers
    measured = np.flatnonzero(levers.source < shifts.nmeasured)
    source, row = levers.source[measured], levers.row[measured]
    acted = shifts.lever_moved[measured] | (shifts.changes.shape_z[row, source] > CLEAR)
    quiet = np.flatnonzero(~acted)
    acted[quiet] = (
        np.abs(shifts.lever_z[measured[quiet]]) > max(shifts.threshold(alpha), CLEAR)
    ).any(axis=1)
    unmoved = np.isin(np.arange(shifts.nnodes), source)
    unmoved[source[acted]] = False
    # A node that was set is constant, which shows even in two rows.
    moments = shifts.screen.moments()
    for node in np.flatnonzero(unmoved & ~np.append(shifts.constant, unmoved[shifts.nmeasured :])):
        own = shifts.targeted[node, shifts.regime_of_group] & (moments.count[:, node] > 1)
        unmoved[node] = shifts.screen.exact or moments.variance[own, node].all()
        # Many small regimes can show together what none shows alone.
        weights = shifts.counts[node] * [shifts.targeted[node], ~shifts.targeted[node]]
        rows = weights.sum(axis=1).clip(1)
        gap = np.subtract(*weights @ shifts.shift[node] / rows)
        unmoved[node] &= gap**2 < CLEAR**2 * shifts.variance[node] * (1 / rows).sum()
    return unmoved
