"""The state of the search: each node's inputs and fit, and what has been found of each arc."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knockdag.learners.recorded.mechanisms.control_functions import Checks, Inputs, check_inputs
from knockdag.learners.recorded.mechanisms.family import Family, Fit, Parents
from knockdag.learners.recorded.mechanisms.imputation import Imputed
from knockdag.learners.recorded.mechanisms.order import Start
from knockdag.learners.recorded.mechanisms.parents import Choice, Selector
from knockdag.learners.recorded.mechanisms.paths import children_of, reached
from knockdag.learners.recorded.mechanisms.runs import run_effect_signs
from knockdag.learners.recorded.mechanisms.sample import Sample

State = tuple[tuple[int, Parents], ...]  # Some nodes, each with its inputs.
FIRM = 3.0  # Log odds at which a direction is settled.


class Direction(NamedTuple):
    """Log odds that an arc points the way it does."""

    odds: float  # Against a graph that differs in directions alone.
    margin: float  # Between this graph and the one that was tried, colliders and all.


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
        self.upstream = self.graph  # A node's parents, and the nodes whose noises it takes.
        self.choices: list[Choice] = []
        self.directions: dict[tuple[int, int], Direction] = {}  # Of arcs tried both ways.
        self._checks: dict[int, tuple[State, set[int], Checks]] = {}
        self._filled: list[dict[int, np.ndarray]] = [{} for _ in families]
        self._signs: dict[tuple[int, Parents], np.ndarray] = {}
        self._longer: dict[int, tuple[Fit, Fit]] = {}

    def begin(self) -> None:
        """Each node chooses among the candidates that come before it in the first order."""
        place = np.argsort(self.start.order)

        def first(node: int) -> Choice:
            earlier = tuple(n for n in self.start.candidates[node] if place[n] < place[node])
            return self.selector(node).select(self.start.likely[node], earlier)

        self._take(self.each(first, range(self.sample.nnodes)))

    def move_to(self, sample: Sample, start: Start, changed: set[int]) -> None:
        """Go on with a sample in which these nodes have slightly different values."""
        self.sample, self.start, self._signs = sample, start, {}

        def again(node: int) -> Choice:
            old = self.choices[node]
            stale = changed & {node, *self.graph[node]}
            return self.selector(node).renew(Choice(old.fit, {})) if stale else old

        self._take(self.each(again, range(sample.nnodes)))

    def _take(self, choices: list[Choice]) -> None:
        self.choices = choices
        self.graph, self.upstream = self._graphs(dict(enumerate(choices)))

    def selector(self, node: int, family: Family | None = None) -> Selector:
        required = frozenset(np.flatnonzero(self.known[:, node]).tolist())
        family = family or self.families[node]
        return Selector(self.seen_by(node), node, family, required, self.graph)

    def seen_by(self, node: int) -> Sample:
        """The sample, with the gaps in its noises filled to suit this node."""
        if not self.sample.noises:
            return self.sample
        inputs = self.choices[node].fit.parents
        return replace(self.sample, noises=Imputed(self.sample, node, inputs, self._filled[node]))

    def take_noises(self, noises: Mapping[int, np.ndarray]) -> None:
        """Those of the nodes whose inputs have changed."""
        self.sample = self.sample.with_noises(noises)
        for node, own in enumerate(self._filled):
            for source in own.keys() & (own if node in noises else noises):
                del own[source]

    def each(self, work: Callable, jobs: Iterable) -> list:
        results = []
        for result in self._pool.map(work, jobs):
            results.append(result)
            self._advance()
        return results

    def allowed(self) -> list[Parents]:
        """For each node, the candidates that would close no loop."""
        children = children_of(self.upstream)
        below = (reached(children, [node]) for node in range(len(children)))
        pairs = zip(self.start.candidates, below, strict=True)
        return [tuple(n for n in own if n not in barred) for own, barred in pairs]

    def apply(self, changes: dict[int, Choice]) -> bool:
        """Take these choices unless they close a loop."""
        graph, upstream = self._graphs(changes)
        grown = (node for node in changes if set(upstream[node]) - set(self.upstream[node]))
        if any(node in reached(upstream, upstream[node]) for node in grown):
            return False
        self.graph, self.upstream = graph, upstream
        for node, choice in changes.items():
            self.choices[node] = choice
        return True

    def _graphs(self, changes: Mapping[int, Choice]) -> tuple[list[Parents], list[Parents]]:
        graph, upstream = self.graph.copy(), self.upstream.copy()
        for node, choice in changes.items():
            graph[node] = tuple(n for n in choice.fit.parents if not self.sample.is_noise(n))
            upstream[node] = tuple(sorted(set(map(self.sample.owner, choice.fit.parents))))
        return graph, upstream

    def apply_each(self, found: Mapping[int, Choice]) -> bool:
        """The greatest gain comes first. Returns whether any inputs changed."""
        before = self.state(*found)
        for node in sorted(found, key=lambda n: self.choices[n].fit.score - found[n].fit.score):
            self.apply({node: found[node]})
        return self.state(*found) != before

    def noises_taken(self, node: int) -> list[int]:
        """The nodes whose noises this one takes."""
        inputs = self.choices[node].fit.parents
        return [self.sample.owner(n) for n in inputs if self.sample.is_noise(n)]

    def shown(self, source: int, target: int) -> bool:
        """Whether the arc is known, or helps in the rows in which its source was set."""
        statistic = self.choices[target].evidence[source].statistic
        return bool(statistic > FIRM or self.known[source, target])

    def settled(self, source: int, target: int) -> bool:
        """Whether the arc's direction is beyond doubt."""
        return self.shown(source, target) or bool(self.start.moved[source, target])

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

    def checks(self, node: int, others: Collection[int] = ()) -> Checks:
        """With the noises of the node's parents, and of these others."""
        sample, choice, parents = self.seen_by(node), self.choices[node], self.graph[node]
        state, weighed, found = self._checks.get(node, ((), set(), None))
        if found is None or state != self.state(node, *parents) or set(others) - weighed:
            # The noise of a root that no experiment sets is its value.
            noises = [
                sample.noise_of(n)
                for n in {*parents, *others}.intersection(self.sample.noises)
                if self.upstream[n] or len(sample.targeted[n])
            ]
            present = sorted(choice.fit.parents, key=lambda n: -choice.evidence[n].gain)
            proven = [n for n in parents if self.shown(n, node)]

            def score(inputs: Inputs) -> float:
                return self.selector(node).refit(choice.fit, set(inputs)).score

            exact = score if sample.variables[node].categorical else None
            found = check_inputs(sample, node, present, noises, self.graph, proven, exact)
            self._checks[node] = self.state(node, *parents), set(others), found
        return found

    def run_effect_signs(self, node: int) -> np.ndarray:
        if (key := (node, self.graph[node])) not in self._signs:
            self._signs[key] = run_effect_signs(self.sample, *key)
        return self._signs[key]

    def state(self, *nodes: int) -> State:
        return tuple((node, self.choices[node].fit.parents) for node in nodes)

    def longer_fit(self, node: int) -> Fit:
        """The node's fit, trained for as long again as a rival to it is."""
        fit, known = self.choices[node].fit, self._longer.get(node)
        if known is None or known[0] is not fit:
            known = fit, self.selector(node).refit(fit, set(fit.parents), thorough=True)
            self._longer[node] = known
        return known[1]
