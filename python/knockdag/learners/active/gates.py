"""Parents that gate or scale the others' effects, where amounts are among the nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knockdag.changes.runs import RunLog
from knockdag.contrasts import critical_z
from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.rounds import Round
from knockdag.learners.active.searches import Graph, Search
from knockdag.learners.active.values import Values
from knockdag.screen import CONTROL, Group, Moments, Regime
from knockdag.support.labels import Node

GATING = 2.0  # A ratio of variances.
_MOST_TRIES = 2  # For one set of held values; under a hidden cause, every try fails.


class Gating(NamedTuple):
    """The regimes that set a node to each of its levels, or low and high; the control stands in for
    one that was not run. For each target, `side` is the one under which it varies most, and `ratio`
    is that of its largest variance to its least, or 0 without all the regimes. `moments` are those
    of the regimes."""

    ends: list[Regime]
    side: np.ndarray
    ratio: np.ndarray
    moments: Moments


def gating_of(cache: ContrastCache, values: Values) -> Callable[[Node], Gating]:
    """Where effects add up, a node's setting moves the means below it, and not the variances."""

    summaries = functools.cache(cache.screen.moments)

    @functools.cache
    def gating(node: Node) -> Gating:
        ends = [regime for regime in cache.moves.get((node, CONTROL), []) if values.can_run(regime)]
        if node in values.sides:
            settings: list[Any] = [regime[node] for regime in ends]
            low, high = values.sides[node]
            ends = [
                next(
                    (ends[at] for at, to in enumerate(settings) if sign * (to - end) >= 0), CONTROL
                )
                for sign, end in ((-1, low), (1, high))
            ]
        ends = ends or [CONTROL]
        places = [cache.screen.position(Group(regime)) or 0 for regime in ends]
        moments = summaries()[places]
        variances = moments.variance
        with np.errstate(over="ignore"):
            ratio = variances.max(axis=0) * all(ends) / np.maximum(variances.min(axis=0), 1e-300)
        return Gating(ends, variances.argmax(axis=0), ratio, moments)

    return gating


class OpenGates(Search):
    """Holds a target's known parents where it varies most, and moves what it then depends on."""

    def propose(self, graph: Graph, planned: Round) -> None:
        cache, log = self.cache, self.cache.log
        if log is None or cache.discrete.all():
            return
        gating = gating_of(cache, self.values)
        compared = [len(cache.moves.get((node, CONTROL), ())) > 1 for node in cache.nodes]
        arcs = graph.arcs[np.array(compared)[graph.arcs[:, 0]]].tolist()
        if not any(gating(cache.nodes[source]).ratio[target] > GATING for source, target in arcs):
            return
        for target, parents in enumerate(graph.parents):
            possible = graph.possible[:, target] & self.limits.settable
            if cache.discrete[parents].all():
                possible &= ~cache.discrete  # The search for interactions tries those.
            if not possible.any() or not (base := self._opening(gating, target, parents)):
                continue
            planned.run_once(base)
            for source in self._dependent(log, base, target, parents, possible):
                moves = self.values.both_ways(cache.nodes[source])
                if sum(planned.run_once(base.plus(cache.nodes[source], to)) for to in moves):
                    break

    def _opening(self, gating: Callable[[Node], Gating], target: int, parents: list[int]) -> Regime:
        """As many parents as can be held, the clearest gates first, each on its open side."""
        nodes = [self.cache.nodes[place] for place in parents if self.limits.settable[place]]
        nodes = [node for node in nodes if gating(node).ratio[target] > 0]
        if not nodes:
            return CONTROL
        # A slight change of variance is lost in noise, and is read from the mean that goes with it.
        ends = Moments.stacked([gating(node).moments[:, [target]] for node in nodes])
        trend = np.sign(((ends.mean - ends.mean.mean()) * np.sqrt(ends.variance)).sum())
        opened = {}
        for node in sorted(nodes, key=lambda n: -gating(n).ratio[target])[: self.limits.most_held]:
            regimes, side, ratio, moments = gating(node)
            by_mean = (trend * moments.mean[:, target]).argmax()
            opened[node] = regimes[side[target] if ratio[target] > GATING else by_mean][node]
        return Regime(opened)

    def _dependent(
        self, log: RunLog, base: Regime, target: int, parents: list[int], possible: np.ndarray
    ) -> list[int]:
        """The nodes that are clearly correlated with the target in this run, given its parents."""
        if Group(base) not in log.times or not len(scores := log.first_run(Group(base)).scores):
            return []
        z = partial_z(scores, target, parents) * possible
        best = np.argsort(-z, kind="stable")[:_MOST_TRIES]
        return best[z[best] > critical_z(self.cache.alpha, len(possible))].tolist()


def partial_z(scores: np.ndarray, target: int, given: list[int]) -> np.ndarray:
    """|z| of each node's covariance with the target, given some nodes, from rows × nodes."""
    known = np.column_stack([np.ones(len(scores)), scores[:, given]])
    residuals = scores - known @ (np.linalg.pinv(known) @ scores)
    products, rows = residuals.T * residuals[:, target], len(scores)
    return covariance_z(products.mean(axis=1), np.square(products).mean(axis=1), rows)


def covariance_z(mean: np.ndarray, mean_square: np.ndarray, rows: int) -> np.ndarray:
    """|z| of a mean product of centred scores. One shared rare event gives at most 1."""
    return abs(mean) * rows / np.sqrt(np.maximum(mean_square * rows, 1e-4))
