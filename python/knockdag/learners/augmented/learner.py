"""The learner's arguments and its result."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from knockdag.learners.augmented import partial
from knockdag.learners.augmented.joint import Joint, joint_of_covariance, joint_of_rows
from knockdag.learners.augmented.partial import PartialTests, partial_tests
from knockdag.learners.augmented.verdicts import Verdicts, on_loops
from knockdag.results import Discovery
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
    indicators. Paths may cancel, and interventions may be imperfect; hidden causes must be absent,
    and an arc that shows signs of one is unresolved.
    Arcs into a node without an indicator rest on conditional independence, and may be undirected.

    Parameters
    ----------
    data : array or DataFrame
        A column for each node, and more rows than there are nodes and indicators together.
    indicators : array, DataFrame or sequence of sets
        `indicators[r, j]` is true, or the dose, where row r intervened on node j. A DataFrame
        needs columns for the targets only. Targets may be drawn independently or one at a time.
    alpha : float
        The chance of any false arc into a node with an indicator, over all pairs.
    nodes : sequence, optional
        The labels; by default the DataFrame's, or 0, 1, 2, ...
    covariance, targets, nsamples
        In place of rows: the covariance matrix of the nodes followed by the indicators of
        `targets`: by default, the nodes with a column `I_node`, or else all. It is taken as exact
        unless `nsamples` is given.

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
    verdicts = Verdicts(joint, tests, alpha)
    feedback = _loops(joint.nodes, verdicts.selected & tests.indicated)
    if feedback and joint.columns is None and not tests.independent_design:
        raise InputError(
            "this covariance shows loops, as perfect interventions do that are not drawn "
            "independently; give the rows, which tell these from feedback"
        )
    unmoved = joint.targets[~tests.indicated[joint.targets]]
    return Discovery(
        method="augmented",
        nodes=joint.nodes,
        pairs=verdicts.table(),
        other_pairs=verdicts.other_pairs,
        feedback=feedback,
        confounded=frozenset(
            frozenset(joint.nodes[node] for node in pair)
            for pair in np.argwhere(verdicts.evidence == partial.CONFOUNDED)
        ),
        unmoved=frozenset(joint.nodes[node] for node in unmoved),
        notes=tuple(_notes(joint, tests, verdicts)),
    )


def _loops(nodes: tuple[Node, ...], arcs: np.ndarray) -> tuple[frozenset[Node], ...]:
    group = on_loops(arcs)
    return tuple(
        frozenset(itertools.compress(nodes, group == number))
        for number in np.unique(group[group >= 0])
    )


def _notes(joint: Joint, tests: PartialTests, verdicts: Verdicts) -> Iterable[str]:
    if lacking := [joint.nodes[node] for node in np.flatnonzero(~tests.indicated)]:
        yield (
            f"Arcs into {listed(lacking)}, which no indicator moves, rest on conditional "
            "independence. That misses an arc that other paths cancel, and leaves an edge between "
            "two such nodes undirected."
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
