"""From partial correlations to a status for each pair."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import breadth_first_order

from knockdag.graphs import IndexedGraph
from knockdag.learners.augmented import partial
from knockdag.learners.augmented.families import Family, Fit
from knockdag.learners.augmented.joint import Joint
from knockdag.learners.augmented.partial import PartialTests
from knockdag.learners.augmented.rivals import stand_ins
from knockdag.results import PairTable, Status
from knockdag.results.acyclic import closing_arcs

_MOST_SEARCHED = 8  # Neighbours of which every subset is tried.


class Verdicts:
    """What has been decided on each pair, in matrices with a row for each source."""

    def __init__(self, joint: Joint, tests: PartialTests, alpha: float) -> None:
        self._joint, self._tests, self._alpha = joint, tests, alpha
        shape = (len(joint.nodes),) * 2
        self.selected = np.zeros(shape, bool)
        self.status = np.full(shape, Status.ABSENT, np.int8)
        self.evidence = np.full(shape, -1, np.int8)  # -1 for a pair that is not listed.
        self._effect, self._margin = np.full((2, *shape), np.nan)
        self._dependent = abs(tests.with_node) > tests.critical
        self._settle_indicated()
        if not tests.indicated.all():
            self._settle_others()
        self._flag_unexplained()
        self.other_pairs = replace(tests, refuted=self.evidence == partial.BY_REGRESSION)

    def table(self) -> PairTable:
        # A candidate that was not dependent to begin with is judged as any other pair is.
        unrefuted = (self.evidence == partial.BY_INDEPENDENCE) & ~self._dependent
        pair = np.nonzero((self.evidence >= 0) & ~(unrefuted & (self.status == Status.ABSENT)))
        table, selected = self.other_pairs.table(*pair), self.selected[pair]
        effect, margin = self._effect[pair], self._margin[pair]
        tests, status = self.other_pairs, self.status[pair]
        chance = tests.groups.probability(np.maximum(tests.statistic(*pair), tests.critical))
        # The opposite arc or a hidden cause may be behind the dependence; each halves the chance.
        chance *= np.where(status == Status.INFERRED, 1, np.where(selected, 0.5, 0.25))
        assert table.probability is not None
        return replace(
            table,
            selected=selected,
            status=status,
            probability=np.where(status == Status.ABSENT, table.probability, chance),
            evidence=self.evidence[pair],
            effect=np.where(selected, effect, table.effect),
            low=np.where(selected, effect - margin, table.low),
            high=np.where(selected, effect + margin, table.high),
            # An arc's statistic passed the critical value, which has this score.
            score=np.where(selected, table.score, np.minimum(table.score, np.log(2))),
        )

    def _settle_indicated(self) -> None:
        """Take the theorem's arcs, less those that a regression on untouched rows refutes.

        Perfect interventions bend the joint distribution away from a linear one, which can make a
        partial correlation significant by itself.
        """
        tests = self._tests
        candidates = (abs(tests.with_indicator) > tests.critical) & tests.indicated
        self.evidence[candidates], count = partial.BY_REGRESSION, candidates.sum()
        backward = self._weakest_of_loops(candidates)
        candidates[backward] = False
        for node in np.flatnonzero(candidates.any(axis=0)).tolist():
            self._settle_parents(node, np.flatnonzero(candidates[:, node]), count)
        closing = [arc for arc in zip(*backward, strict=True) if self._is_cause(*arc, count)]
        for tail, head in closing:
            self._accept(tail, head, Status.INFERRED, partial.ON_LOOP)
        # Regression is biased on a loop, and looks as it does under a hidden cause.
        looped = on_loops(self.selected) >= 0
        self._effect[:, looped] = np.nan
        cleared = (self.evidence == partial.CONFOUNDED) & looped
        self.status[cleared], self.evidence[cleared] = Status.INFERRED, partial.BY_INDICATOR

    def _settle_parents(self, node: int, candidates: np.ndarray, ntests: int) -> None:
        joint, count = self._joint, len(candidates)
        indicators = np.flatnonzero(np.isin(joint.targets, candidates))
        family = self._family(node, np.r_[candidates, len(joint.nodes) + indicators])
        chosen = np.arange(count + len(indicators)) < count
        fit = family.fit(chosen).take(chosen)
        agrees = abs(fit.weights - self._tests.implied[candidates, node]) < 2 * fit.stderr
        chosen[:count] = self._is_significant(fit, ntests) | agrees
        self._accept(candidates[chosen[:count]], node, Status.INFERRED, partial.BY_INDICATOR)
        self._estimate(node, fit if chosen[:count].all() else family.fit(chosen).take(chosen))
        # Once a parent is known, its indicator says nothing more, unless they share a hidden cause.
        chosen[count:] = self.selected[joint.targets[indicators], node]
        telling = self._is_significant(family.fit(chosen), ntests)[count:]
        self._accept(
            joint.targets[indicators[telling]], node, Status.UNRESOLVED, partial.CONFOUNDED
        )

    def _weakest_of_loops(self, arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arcs that close loops, when those with larger total effects are taken first.

        No intervention moves an ancestor, so an arc that points backwards comes last.
        """
        joint, nnodes, group = self._joint, len(arcs), on_loops(arcs)
        source, target = np.nonzero(arcs & (group >= 0) & (group == group[:, None]))
        if not len(source):
            return source, target
        inverse = np.linalg.inv(joint.correlation[nnodes:, nnodes:])
        moves = np.zeros(arcs.shape)
        moves[joint.targets] = inverse @ joint.correlation[nnodes:, :nnodes]
        moves[joint.targets] /= np.sqrt(inverse.diagonal())[:, None]
        ranked = np.argsort(-abs(moves[source, target]))
        weakest = ranked[closing_arcs(source[ranked], target[ranked], nnodes)]
        return source[weakest], target[weakest]

    def _is_cause(self, tail: int, head: int, ntests: int) -> bool:
        """A descendant predicts a node as well as a parent does, but its indicator does not."""
        others = np.r_[np.flatnonzero(self.selected[:, head]), self._joint.indicator_of(tail)]
        return bool(self._is_significant(self._family(head, others).fit(), ntests)[-1])

    def _settle_others(self) -> None:
        """A node's neighbours are among those that it depends on given all the others."""
        indicated, others = self._tests.indicated, np.flatnonzero(~self._tests.indicated)
        known, count = sparse.csr_array(self.selected, dtype=float), self._dependent.sum()
        doubtful, rivalled = np.zeros((2, *self.selected.shape), bool)
        married = (known @ known.T).toarray() > 0  # A common child can cancel a dependence.
        for node in others.tolist():
            candidates = self._dependent[:, node] | married[node]
            below = breadth_first_order(known, node, return_predecessors=False)
            candidates[below] = False
            self.evidence[candidates, node] = partial.BY_INDEPENDENCE
            for other in np.flatnonzero(candidates & indicated).tolist():
                # This removes the descendants that no known path leads to.
                given = np.append(np.flatnonzero(self.selected[:, other]), node)
                fit = self._family(other, given).fit()
                candidates[other] = self._is_significant(fit, count)[-1]
            members = np.flatnonzero(candidates)
            # Without its known descendants, a node is free of their other parents.
            members = members[self._is_significant(self._family(node, members).fit(), count)]
            # One subset of the unindicated candidates holds the parents among them and no child.
            subsets, complete = _subsets(~indicated[members])
            significant = self._is_significant(self._family(node, members).fit(subsets), count)
            neighbours = members[(significant | ~subsets).all(axis=0)]
            idle = stand_ins(self._joint.correlation, self._tests, node, neighbours, below)
            rivalled[neighbours[idle], node] = True
            self._accept(neighbours, node, Status.INFERRED, partial.BY_INDEPENDENCE)
            doubtful[neighbours, node] = not complete
        among = np.ix_(others, others)
        either = self.selected[among] | self.selected[among].T
        self.selected[among] &= self.selected[among].T
        self.status[among] = np.select(
            [self.selected[among], either], [Status.UNDIRECTED, Status.UNRESOLVED], Status.ABSENT
        )
        self.status[self.selected & (doubtful | doubtful.T)] = Status.UNRESOLVED
        rivalled = (rivalled | rivalled.T) & self.selected
        self.selected[rivalled] = False
        self.status[rivalled], self.evidence[rivalled] = Status.UNRESOLVED, partial.RIVALLED
        for node in others[~self.selected[among].any(axis=0)]:
            self._estimate(node)

    def _flag_unexplained(self) -> None:
        """Dependent nodes are adjacent or share a child. If not, an arc or a cause was missed."""
        families = sparse.csr_array(self.selected | np.eye(len(self.selected), dtype=bool))
        unexplained = self._dependent & ~(families @ families.T).toarray()
        self.status[unexplained] = Status.UNRESOLVED
        self.evidence[unexplained] = partial.UNEXPLAINED

    def _family(self, node: int, candidates: np.ndarray) -> Family:
        return Family(self._joint, node, candidates, self._tests.df)

    def _is_significant(self, fit: Fit, ntests: int) -> np.ndarray:
        if self._tests.exact:
            return fit.statistic > self._tests.critical
        return fit.statistic > -special.stdtrit(fit.df, self._alpha / max(ntests, 1) / 2)

    def _accept(self, sources: np.ndarray | int, node: int, status: Status, evidence: int) -> None:
        pair = sources, node
        self.selected[pair], self.status[pair], self.evidence[pair] = True, status, evidence

    def _estimate(self, node: int, fit: Fit | None = None) -> None:
        parents = np.flatnonzero(self.selected[:, node])
        fit = fit or self._family(node, parents).fit()
        unit = self._joint.sd[node] / self._joint.sd[parents]
        width = 0 if self._tests.exact else special.stdtrit(fit.df, 0.975)
        self._effect[parents, node] = fit.weights * unit
        self._margin[parents, node] = width * fit.stderr * unit


def on_loops(arcs: np.ndarray) -> np.ndarray:
    """For each node, the number of the group with which it shares loops, or -1."""
    component = IndexedGraph(range(len(arcs)), *np.nonzero(arcs)).strong_components()
    return np.where(np.bincount(component)[component] > 1, component, -1)


def _subsets(optional: np.ndarray) -> tuple[np.ndarray, bool]:
    """Masks that leave out some optional members, and whether every such mask is there."""
    count = int(optional.sum())
    if complete := count <= _MOST_SEARCHED:
        choices = np.arange(1 << count)[:, None] >> np.arange(count) & 1
    else:
        choices = np.array([np.zeros(count), np.ones(count)])
    masks = np.ones((len(choices), len(optional)), bool)
    masks[:, optional] = choices
    return masks, complete
