"""From the first graph uphill: hidden causes, arcs against the order, and arcs turned round."""

from __future__ import annotations

from knockdag.learners.recorded.mechanisms.family import PENALTY, Fit, worth
from knockdag.learners.recorded.mechanisms.hidden_causes import HiddenCauses
from knockdag.learners.recorded.mechanisms.parents import Choice
from knockdag.learners.recorded.mechanisms.paths import children_of, reached
from knockdag.learners.recorded.mechanisms.reversals import are_hard, reversal, turnable
from knockdag.learners.recorded.mechanisms.search import SETTLED, Direction, Search, State

_MOST_ROUNDS = 5
_LARGEST_GATE = 4


def climb(search: Search) -> bool:
    """Returns whether it ended because no move was left."""
    hidden, arcs = HiddenCauses(search), _Moves(search)
    moves = hidden.propose, arcs.displace, arcs.extend, arcs.reverse, arcs.sink
    for _ in range(_MOST_ROUNDS):
        changed = [move() for move in moves]
        if not any(changed):
            break
    hidden.renew_noises()
    return not any(changed)


class _Moves:
    """Each returns whether it changed the graph."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._tried: set[State] = set()
        self._exhausted: dict[int, tuple[Fit, set[int]]] = {}  # None of these promised a gain.

    def extend(self) -> bool:
        search = self._search
        allowed, nodes = search.allowed(), range(search.sample.nnodes)

        def extended(node: int) -> Choice:
            old, asked = search.choices[node], set(allowed[node])
            fit, seen = self._exhausted.get(node, (None, set()))
            if fit is old.fit and asked <= seen:
                return old
            new = search.selector(node).extend(old, allowed[node])
            if new.fit is old.fit and len(new.evidence) == len(old.evidence):
                self._exhausted[node] = old.fit, asked
            return new

        return search.apply_each(dict(enumerate(search.each(extended, nodes))))

    def displace(self) -> bool:
        """An arc that the experiments refute may run the other way, where weak arcs bar it."""
        search = self._search
        before = search.graph
        refuted = [
            (-seen.gain, node, parent)
            for parent, choice in enumerate(search.choices)
            for node, seen in choice.evidence.items()
            if seen.clear and seen.statistic < -1 and node not in search.noises_taken(parent)
        ]
        for loss, node, parent in sorted(refuted):
            own = search.choices[node]
            between = reached(children_of(search.graph), [node]) & reached(search.graph, [parent])
            if parent in own.evidence or parent not in search.start.candidates[node] or not between:
                continue
            weak = {
                (i, j)
                for j in between
                for i in between.intersection(search.graph[j])
                if search.choices[j].evidence[i].gain < -loss / 10 and not search.known[i, j]
            }
            rest = [[i for i in some if (i, j) not in weak] for j, some in enumerate(search.graph)]
            if node in reached(rest, [parent]):
                continue
            changes = {node: search.selector(node).extend(own, (parent,))}
            if parent not in changes[node].fit.parents:
                continue
            for j in sorted({j for _, j in weak}):
                old = search.choices[j]
                inputs = {i for i in old.fit.parents if (i, j) not in weak}
                fit = search.selector(j).refit(old.fit, inputs, thorough=True)
                others = {i: seen for i, seen in old.evidence.items() if (i, j) not in weak}
                changes[j] = Choice(fit, others)
            search.apply(changes)
        return search.graph != before

    def reverse(self) -> bool:
        search = self._search
        hard = are_hard(search)
        sets = search.each(lambda node: turnable(search, node), range(search.sample.nnodes))
        moves = [
            (sources, node)
            for node, own in enumerate(sets)
            for sources in own
            if search.state(node, *sources) not in self._tried
        ]
        touched: set[int] = set()
        reversals = search.each(lambda move: reversal(search, move[0], move[1], hard), moves)
        tried = zip(moves, reversals, strict=True)
        for (sources, target), found in sorted(tried, key=lambda pair: -pair[1].gain):
            if touched & {target, *sources}:
                continue
            self._tried.add(search.state(target, *sources))
            if found.gain > 0 and search.apply(found.choices):
                touched |= {target, *sources}
                turned = found.present._replace(odds=-found.present.odds)
                search.directions.update({(target, source): turned for source in sources})
                if len(sources) == 1:
                    self._tried.add(search.state(*sources, target))
                continue
            for source in sources:
                # An arc is no surer than the best of the graphs that turn it.
                before = (
                    search.directions.get((source, target), SETTLED) if sources[1:] else SETTLED
                )
                search.directions[source, target] = Direction(*map(min, found.present, before))
        return bool(touched)

    def sink(self) -> bool:
        """Turn all the arcs out of a categorical node at once.

        A gate such as XOR fits as well with any of its nodes last, until experiments are counted,
        and no single reversal leads from one such graph to a better one.
        """
        search = self._search
        before = search.graph
        for node, children in enumerate(children_of(before)):
            wanted = {*before[node], *children, *(n for c in children for n in before[c])} - {node}
            if (
                not search.sample.variables[node].categorical
                or not 1 < len(children) <= len(wanted) <= _LARGEST_GATE
                or any(search.graph[n] != before[n] for n in (node, *children))
                or any(search.settled(node, child) for child in children)
                or not wanted <= set(search.start.candidates[node])
            ):
                continue
            changes, gain = {}, 0.0
            for other in (node, *children):
                old, selector = search.choices[other].fit, search.selector(other)
                parents = wanted if other == node else set(old.parents) - {node}
                fit = selector.refit(old, parents, thorough=True)
                changes[other] = selector.improve(Choice(fit, {}), fit.parents)
                gain += worth(changes[other].fit) - worth(old) - old.slack
            if gain > PENALTY:
                search.apply(changes)
        return search.graph != before
