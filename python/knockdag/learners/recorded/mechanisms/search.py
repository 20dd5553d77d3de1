"""The graph: each node's parents in a first order, then arcs added against it or turned round."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor

import numpy as np

from knockdag.learners.recorded.mechanisms.family import PENALTY, Family, Fit, Parents, worth
from knockdag.learners.recorded.mechanisms.instruments import (
    Instrument,
    instruments,
    share_of_triangles,
)
from knockdag.learners.recorded.mechanisms.order import Start
from knockdag.learners.recorded.mechanisms.parents import Choice, Selector
from knockdag.learners.recorded.mechanisms.paths import children_of, reached
from knockdag.learners.recorded.mechanisms.reversals import Direction, reversal, turnable
from knockdag.learners.recorded.mechanisms.runs import run_effect_signs
from knockdag.learners.recorded.mechanisms.sample import Sample

_MOST_ROUNDS = 5
_LARGEST_GATE = 4
FIRM = 3.0  # Log odds at which a direction is settled.
SETTLED, _UNTRIED = Direction(np.inf, np.inf), Direction(0, np.inf)


class Search:
    """Work is done for all nodes at once and applied in a fixed order, whatever the threads."""

    def __init__(
        self,
        sample: Sample,
        families: Sequence[Family],
        start: Start,
        known: np.ndarray,
        pool: Executor,
        advance: Callable[[], object],
    ) -> None:
        self.sample, self.families, self.start, self.known = sample, list(families), start, known
        self._pool, self._advance = pool, advance
        self.graph: list[Parents] = list(start.likely)
        self.choices: list[Choice] = []
        self.directions: dict[tuple[int, int], Direction] = {}  # Of arcs tried both ways.
        self.converged = False
        self._tried: set[tuple[tuple[int, Parents], ...]] = set()
        self._triangles = share_of_triangles(self.graph)
        self._exhausted: dict[int, tuple[Fit, set[int]]] = {}  # None of these promised a gain.
        self._signs: dict[tuple[int, Parents], np.ndarray] = {}
        self._longer: dict[int, tuple[Fit, Fit]] = {}

    def run(self) -> None:
        place = np.argsort(self.start.order)

        def first(node: int) -> Choice:
            earlier = tuple(n for n in self.start.candidates[node] if place[n] < place[node])
            return self.selector(node).select(self.start.likely[node], earlier)

        self.choices = self.each(first, range(self.sample.nnodes))
        self._climb()

    def resume(self, sample: Sample, start: Start, changed: set[int]) -> None:
        """Go on with a sample in which these nodes have slightly different values."""
        self.sample, self.start, self._signs = sample, start, {}
        stale = {n for n, parents in enumerate(self.graph) if changed & {n, *parents}}
        self._tried = {state for state in self._tried if not stale & {node for node, _ in state}}

        def again(node: int) -> Choice:
            selector, old = self.selector(node), self.choices[node]
            if node not in stale:
                return old
            fit = selector.refit(old.fit, set(old.fit.parents), thorough=True)
            return selector.improve(Choice(fit, {}), fit.parents)

        self.choices = self.each(again, range(sample.nnodes))
        self._climb()

    def _climb(self) -> None:
        self.graph, self.converged = [choice.fit.parents for choice in self.choices], False
        for _ in range(_MOST_ROUNDS):
            self._triangles = share_of_triangles(self.graph)
            if not self._displace() | self._extend() | self._reverse() | self._sink():
                self.converged = True
                break

    def selector(self, node: int, family: Family | None = None) -> Selector:
        required = frozenset(np.flatnonzero(self.known[:, node]).tolist())
        return Selector(self.sample, node, family or self.families[node], required, self.graph)

    def each(self, work: Callable, jobs: Iterable) -> list:
        results = []
        for result in self._pool.map(work, jobs):
            results.append(result)
            self._advance()
        return results

    def allowed(self) -> list[Parents]:
        """For each node, the candidates that would close no loop."""
        children = children_of(self.graph)
        below = (reached(children, [node]) for node in range(len(children)))
        pairs = zip(self.start.candidates, below, strict=True)
        return [tuple(n for n in own if n not in barred) for own, barred in pairs]

    def apply(self, changes: dict[int, Choice]) -> bool:
        """Take these choices unless they close a loop."""
        graph = self.graph.copy()
        for node, choice in changes.items():
            graph[node] = choice.fit.parents
        grown = (node for node in changes if set(graph[node]) - set(self.graph[node]))
        if any(node in reached(graph, graph[node]) for node in grown):
            return False
        self.graph = graph
        for node, choice in changes.items():
            self.choices[node] = choice
        return True

    def settled(self, source: int, target: int) -> bool:
        """Whether the arc is known, or an experiment on its source has shown its direction."""
        shown = self.choices[target].evidence[source].statistic > FIRM
        return bool(shown or self.known[source, target] or self.start.moved[source, target])

    def direction(self, source: int, target: int) -> Direction:
        if source in self.graph[target] and self.settled(source, target):
            return SETTLED
        return self.directions.get((source, target), _UNTRIED)

    def backward(self) -> np.ndarray:
        """The pairs that would close a loop, and whose source's experiment changed the target."""
        pairs = [
            (source, target)
            for source in np.flatnonzero(self.start.moved.any(axis=1)).tolist()
            for target in sorted(reached(self.graph, self.graph[source]))
            if self.start.moved[source, target]
        ]
        return np.array(pairs, np.intp).reshape(-1, 2)

    def doubted(self, node: int) -> list[int]:
        return [source for source in self.graph[node] if not self.settled(source, node)]

    def instruments(self, node: int) -> list[Instrument]:
        return instruments(self.sample, node, self.graph, self.doubted(node), self._triangles)

    def run_effect_signs(self, node: int) -> np.ndarray:
        if (key := (node, self.graph[node])) not in self._signs:
            self._signs[key] = run_effect_signs(self.sample, *key)
        return self._signs[key]

    def _extend(self) -> bool:
        before, allowed, nodes = self.graph, self.allowed(), range(self.sample.nnodes)

        def extended(node: int) -> Choice:
            old, asked = self.choices[node], set(allowed[node])
            fit, seen = self._exhausted.get(node, (None, set()))
            if fit is old.fit and asked <= seen:
                return old
            new = self.selector(node).extend(old, allowed[node])
            if new.fit is old.fit and len(new.evidence) == len(old.evidence):
                self._exhausted[node] = old.fit, asked
            return new

        found = self.each(extended, nodes)
        for node in sorted(nodes, key=lambda n: self.choices[n].fit.score - found[n].fit.score):
            self.apply({node: found[node]})
        return self.graph != before

    def _displace(self) -> bool:
        """An arc that the experiments refute may run the other way, where weak arcs bar it."""
        before = self.graph
        refuted = [
            (-seen.gain, node, parent)
            for parent, choice in enumerate(self.choices)
            for node, seen in choice.evidence.items()
            if seen.clear and seen.statistic < -1 and parent in self.start.candidates[node]
        ]
        for loss, node, parent in sorted(refuted):
            own = self.choices[node]
            between = reached(children_of(self.graph), [node]) & reached(self.graph, [parent])
            if parent in own.evidence or not between:
                continue
            weak = {
                (i, j)
                for j in between
                for i in between.intersection(self.graph[j])
                if self.choices[j].evidence[i].gain < -loss / 10 and not self.known[i, j]
            }
            rest = [[i for i in some if (i, j) not in weak] for j, some in enumerate(self.graph)]
            if node in reached(rest, [parent]):
                continue
            changes = {node: self.selector(node).extend(own, (parent,))}
            if parent not in changes[node].fit.parents:
                continue
            for j in sorted({j for _, j in weak}):
                old = self.choices[j]
                fit = self.selector(j).refit(old.fit, set(rest[j]), thorough=True)
                others = {i: seen for i, seen in old.evidence.items() if (i, j) not in weak}
                changes[j] = Choice(fit, others)
            self.apply(changes)
        return self.graph != before

    def _reverse(self) -> bool:
        moves = [
            (sources, node)
            for node, sets in enumerate(
                self.each(lambda n: turnable(self, n), range(self.sample.nnodes))
            )
            for sources in sets
            if self._state(node, *sources) not in self._tried
        ]
        touched: set[int] = set()
        tried = zip(moves, self.each(lambda move: reversal(self, *move), moves), strict=True)
        for (sources, target), found in sorted(tried, key=lambda pair: -pair[1].gain):
            if touched & {target, *sources}:
                continue
            self._tried.add(self._state(target, *sources))
            if found.gain > 0 and self.apply(found.choices):
                touched |= {target, *sources}
                turned = found.present._replace(odds=-found.present.odds)
                self.directions.update({(target, source): turned for source in sources})
                if len(sources) == 1:
                    self._tried.add(self._state(*sources, target))
                continue
            for source in sources:
                # An arc is no surer than the best of the graphs that turn it.
                before = self.directions.get((source, target), SETTLED) if sources[1:] else SETTLED
                self.directions[source, target] = Direction(*map(min, found.present, before))
        return bool(touched)

    def _state(self, *nodes: int) -> tuple[tuple[int, Parents], ...]:
        return tuple((node, self.graph[node]) for node in nodes)

    def _sink(self) -> bool:
        """Turn all the arcs out of a categorical node at once.

        A gate such as XOR fits as well with any of its nodes last, until experiments are counted,
        and no single reversal leads from one such graph to a better one.
        """
        before = self.graph
        for node, children in enumerate(children_of(before)):
            wanted = {*before[node], *children, *(n for c in children for n in before[c])} - {node}
            if (
                not self.sample.variables[node].categorical
                or not 1 < len(children) <= len(wanted) <= _LARGEST_GATE
                or any(self.graph[n] != before[n] for n in (node, *children))
                or any(self.settled(node, child) for child in children)
                or not wanted <= set(self.start.candidates[node])
            ):
                continue
            changes, gain = {}, 0.0
            for other in (node, *children):
                old, selector = self.choices[other].fit, self.selector(other)
                parents = wanted if other == node else set(old.parents) - {node}
                fit = selector.refit(old, parents, thorough=True)
                changes[other] = selector.improve(Choice(fit, {}), fit.parents)
                gain += worth(changes[other].fit) - worth(old) - old.slack
            if gain > PENALTY:
                self.apply(changes)
        return self.graph != before

    def longer_fit(self, node: int) -> Fit:
        """The node's fit, trained for as long again as a rival to it is."""
        fit, known = self.choices[node].fit, self._longer.get(node)
        if known is None or known[0] is not fit:
            known = fit, self.selector(node).refit(fit, set(fit.parents), thorough=True)
            self._longer[node] = known
        return known[1]
