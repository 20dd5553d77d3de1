"""From partial correlations to a graph."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special

from knockdag.graphs import IndexedGraph
from knockdag.learners.augmented import partial
from knockdag.learners.augmented.families import Family
from knockdag.learners.augmented.joint import Joint, joint_of_covariance, joint_of_rows
from knockdag.learners.augmented.partial import PartialTests, partial_tests
from knockdag.results import Discovery, PairTable, Status
from knockdag.results.acyclic import closing_arcs
from knockdag.support.checks import InputError, probability
from knockdag.support.labels import Node, listed


def augmented(
    data: Any = None,
    indicators: Any = None,
    *,
    alpha: float = 0.05,
    nodes: Iterable[Node] | None = None,
    covariance: Any = None,
    targets: Iterable[Node] | None = None,
    nsamples: int | None = None,
) -> Discovery:
    """Learn a linear model's graph from randomised interventions, by Korb and Nyberg's Theorem 3.

    X -> Y exactly when X is correlated with the indicator of Y, given the other nodes and
    indicators. Paths may cancel, and interventions may be imperfect; hidden causes must be absent.
    Arcs into a node without an indicator rest on conditional independence, and may be undirected.

    Parameters
    ----------
    data : array or DataFrame
        A column for each node, and more rows than there are nodes and indicators together.
    indicators : array, DataFrame or sequence of sets
        `indicators[r, j]` is true, or the dose, where row r intervened on node j. A DataFrame
        needs columns for the targets only. Targets may be drawn independently or one at a time.
    alpha : float
        The chance of any false arc, over all pairs.
    nodes : sequence, optional
        The labels; by default the DataFrame's, or 0, 1, 2, ...
    covariance, targets, nsamples
        In place of rows: the covariance matrix of the nodes followed by the indicators of
        `targets` (by default, of all nodes). It is taken as exact unless `nsamples` is given.

    Raises
    ------
    InputError
        For too few rows, NaN, or a column that is constant or determined by the others.

    Examples
    --------
    >>> from knockdag import theory
    >>> data, indicators = theory.augment(theory.hesslow()).sample(1000, seed=0)
    >>> sorted(augmented(data, indicators).arcs)
    [('pill', 'pregnancy'), ('pill', 'thrombosis'), ('pregnancy', 'thrombosis')]
    """
    alpha = probability("alpha", alpha)
    if covariance is not None and data is None and indicators is None:
        joint = joint_of_covariance(covariance, targets, nodes, nsamples)
    elif (
        data is None
        or indicators is None
        or any(x is not None for x in (covariance, targets, nsamples))
    ):
        raise InputError("give either data and indicators, or covariance with targets and nsamples")
    else:
        joint = joint_of_rows(data, indicators, nodes)
    tests = partial_tests(joint, alpha)
    verdicts = _Verdicts(joint, tests, alpha)
    verdicts.settle_indicated()
    verdicts.settle_others()
    verdicts.flag_unexplained()
    return Discovery(
        method="augmented",
        nodes=joint.nodes,
        pairs=verdicts.table(),
        other_pairs=tests,
        feedback=verdicts.feedback,
        unmoved=frozenset(
            joint.nodes[node] for node in joint.targets[~tests.indicated[joint.targets]]
        ),
        notes=tuple(_notes(joint, tests, verdicts)),
    )


class _Verdicts:
    """What has been decided on each pair, in matrices with a row for each source."""

    def __init__(self, joint: Joint, tests: PartialTests, alpha: float) -> None:
        self.joint, self.tests, self.alpha = joint, tests, alpha
        shape = (len(joint.nodes),) * 2
        self.selected = np.zeros(shape, bool)
        self.status = np.full(shape, Status.ABSENT, np.int8)
        self.evidence = np.full(shape, -1, np.int8)  # -1 for a pair that is not listed.
        self.effect, self.margin = np.zeros((2, *shape))
        self.dependent = abs(tests.with_node) > tests.critical
        self.feedback: tuple[frozenset[Node], ...] = ()

    def settle_indicated(self) -> None:
        """Take the theorem's arcs, less those that a regression on untouched rows refutes.

        Perfect interventions bend the joint distribution away from a linear one, which can make a
        partial correlation significant by itself.
        """
        tests = self.tests
        candidates = (abs(tests.with_indicator) > tests.critical) & tests.indicated
        level = self.alpha / max(candidates.sum(), 1)
        for node in np.flatnonzero(candidates.any(axis=0)):
            parents = np.flatnonzero(candidates[:, node])
            family = Family(self.joint, node, parents, tests.df)
            weights, stderr, df = family.fit(np.ones(len(parents), bool))
            confirmed = abs(weights) > -special.stdtrit(df, level / 2) * stderr
            kept = confirmed | (abs(weights - tests.implied[parents, node]) < 2 * stderr)
            self.evidence[parents, node] = np.where(
                kept, partial.BY_INDICATOR, partial.BY_REGRESSION
            )
            self._accept(node, parents, family, kept)
        self._report_loops()

    def settle_others(self) -> None:
        """A node's parents are among its dependent non-descendants; regression tells which."""
        tests, others = self.tests, np.flatnonzero(~self.tests.indicated)
        if not len(others):
            return
        graph = sparse.csr_array(self.selected)
        for node in others:
            candidates = self.dependent[:, node].copy()
            candidates[
                sparse.csgraph.breadth_first_order(graph, node, return_predecessors=False)
            ] = False
            parents = np.flatnonzero(candidates)
            family = Family(self.joint, node, parents, tests.df)
            kept = np.ones(len(parents), bool)
            # An unindicated candidate may be a child, which ties its other parents to the node.
            for chosen in (kept.copy(), tests.indicated[parents]):
                weights, stderr, df = family.fit(chosen)
                kept[chosen] &= (
                    abs(weights) > -special.stdtrit(df, self.alpha / self.dependent.sum()) * stderr
                    if chosen.any()
                    else True
                )
            self.evidence[parents, node] = partial.BY_INDEPENDENCE
            self._accept(node, parents, family, kept)
        among = np.ix_(others, others)
        linked = self.selected[among] & self.selected[among].T
        # Two parents of one child look adjacent too, so a side of a triangle is in doubt.
        links = sparse.csr_array(linked, dtype=int)
        doubtful = (links @ links).toarray() > 0
        self.selected[among] = linked
        self.status[among] = np.where(doubtful, Status.UNRESOLVED, Status.UNDIRECTED) * linked
        self.effect[among] = np.nan
        into_open = np.ix_(tests.indicated, others[linked.any(axis=0)])
        self.status[into_open] = self.selected[into_open] * Status.UNRESOLVED

    def flag_unexplained(self) -> None:
        """Dependent nodes are adjacent or share a child. If not, an arc or a cause was missed."""
        families = sparse.csr_array(self.selected) + sparse.eye_array(
            len(self.selected), dtype=bool
        )
        unexplained = self.dependent & ~(families @ families.T).toarray()
        self.status[unexplained] = Status.UNRESOLVED
        self.evidence[unexplained] = partial.UNEXPLAINED

    def table(self) -> PairTable:
        pair = np.nonzero(self.evidence >= 0)
        table, selected = self.tests.table(*pair), self.selected[pair]
        effect, margin = self.effect[pair], self.margin[pair]
        return replace(
            table,
            selected=selected,
            status=self.status[pair],
            evidence=self.evidence[pair],
            effect=np.where(selected, effect, table.effect),
            low=np.where(selected, effect - margin, table.low),
            high=np.where(selected, effect + margin, table.high),
            score=np.where(selected, table.score, np.minimum(table.score, np.log(2))),
        )

    def _accept(self, node: int, parents: np.ndarray, family: Family, kept: np.ndarray) -> None:
        weights, stderr, df = family.fit(kept)
        pair, unit = (parents[kept], node), self.joint.sd[node] / self.joint.sd[parents[kept]]
        self.selected[pair], self.status[pair] = True, Status.INFERRED
        self.effect[pair] = weights * unit
        self.margin[pair] = 0 if self.tests.exact else special.stdtrit(df, 0.975) * stderr * unit

    def _report_loops(self) -> None:
        source, target = np.nonzero(self.selected)
        component = IndexedGraph(self.joint.nodes, source, target).strong_components()
        self.feedback = tuple(
            frozenset(self.joint.nodes[node] for node in np.flatnonzero(component == number))
            for number in np.flatnonzero(np.bincount(component) > 1)
        )
        if self.feedback:
            ranked = np.argsort(-self.tests.statistic(source, target))
            weakest = ranked[closing_arcs(source[ranked], target[ranked], len(component))]
            self.status[source[weakest], target[weakest]] = Status.UNRESOLVED
            self.evidence[source[weakest], target[weakest]] = partial.ON_LOOP


def _notes(joint: Joint, tests: PartialTests, verdicts: _Verdicts) -> Iterable[str]:
    if lacking := [joint.nodes[node] for node in np.flatnonzero(~tests.indicated)]:
        yield (
            f"No indicator moved {listed(lacking)}. Arcs into these nodes rest on conditional "
            "independence, which misses an arc that other paths cancel."
        )
    if count := (verdicts.evidence == partial.UNEXPLAINED).sum() // 2:
        yield (
            f"Pairs that stay dependent although no arc accounts for it: {count:,}. They are "
            "unresolved; the cause is a hidden node, or too few rows for these interventions."
        )
    if joint.columns is None and not tests.independent_design:
        yield (
            "The indicators are not independent, so this result holds only if the interventions "
            "shift their targets. For perfect interventions, give the rows."
        )
