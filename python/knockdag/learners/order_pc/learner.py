"""The public function, and the reading of its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from knockdag import _core
from knockdag.learners.order_pc.evidence import Evidence
from knockdag.learners.order_pc.observations import Observations
from knockdag.learners.table import column_labels, read_table
from knockdag.results import Discovery, PairTable, Status
from knockdag.support import causaldag
from knockdag.support.checks import InputError, probability, whole_number
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.normal import z_for
from knockdag.support.resources import progress_bar, thread_count
from knockdag.support.wording import counted

_DEFAULT_ALPHA = 0.05
_MANY_CHANCE_PAIRS = 100


def order_pc(
    data: Any,
    order: Iterable[Node],
    alpha: float | None = None,
    *,
    nodes: Iterable[Node] | None = None,
    max_size: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Discovery:
    """Learn a graph from observations and a causal order, by the PC algorithm.

    It starts from every arc that fits the order, and drops i -> j if some set of the other
    candidate parents of j makes the two independent, trying small sets first. It assumes that no
    paths cancel and that no cause is hidden. A dropped pair is "absent" only if a regression on the
    target's parents rules out an arc, and is otherwise "unresolved", though not among the arcs.

    Parameters
    ----------
    data : array, DataFrame or causaldag CI tester
        A row for each sample and a column for each node; these are tested by Fisher-Z.
    order : sequence of nodes
        Every node once, causes before effects.
    alpha : float, optional
        The level of each test, with no correction for their number. By default it is 0.05, or a
        tester's own level.
    nodes : sequence, optional
        The labels of an array's columns, or of a tester's variables 0, 1, 2, ...
    max_size : int, optional
        The most nodes to condition on. An arc that a larger set might remove is "unresolved".
    threads : int, optional
        By default, one for each processor. A tester is called from one thread.
    progress : bool, optional
        By default, a bar appears once the search has taken two seconds.

    Raises
    ------
    InputError
        For NaN, a constant column, fewer than four rows, or an order that misses a node.

    Examples
    --------
    >>> import knockdag as kd
    >>> model = kd.LinearModel([[0, 0.8, 0], [0, 0, -0.5], [0, 0, 0]])
    >>> sorted(order_pc(model.sample(1000, seed=0), [0, 1, 2], alpha=0.001).arcs)
    [(0, 1), (1, 2)]
    """
    level = _DEFAULT_ALPHA if alpha is None else probability("alpha", alpha)
    threads = thread_count(threads)
    if isinstance(order, Set | Mapping) or not isinstance(order, Iterable):
        raise InputError(f"order is a {type(order).__name__}; give a list of nodes, causes first")
    ranked = list(NodeIndex(order))
    largest = (
        len(ranked) if max_size is None else min(whole_number("max_size", max_size, 0), len(ranked))
    )

    if causaldag.is_ci_tester(data):
        index, variables = _tester_variables(data, ranked, nodes)
        columns, observations = _columns_in_order(index, ranked), None
        test = causaldag.ci_test(data, None if alpha is None else level)

        def independent(i: int, j: int, given: list[int]) -> bool:
            return test(variables[i], variables[j], [variables[k] for k in given])

    else:
        values, index = read_table(data, nodes)
        columns = _columns_in_order(index, ranked)
        observations = Observations.of(values, list(index), columns)
        largest = min(largest, observations.max_size)

    with progress_bar("Order-PC", "nodes", len(index), progress) as bar:

        def report(done: int) -> None:
            bar.update(done - bar.n)

        if observations is None:
            lists = _core.order_pc_by_asking(len(index), largest, independent, report)
        else:
            critical = observations.critical(level, largest)
            lists = _core.order_pc_by_fisher(observations.correlation, critical, threads, report)

    evidence = Evidence(lists, tuple(index), columns, observations, z_for(level))
    arcs = evidence.arcs()
    return Discovery(
        method="order_pc",
        nodes=tuple(index),
        pairs=arcs,
        other_pairs=evidence,
        notes=tuple(_notes(arcs, len(index), None if observations is None else level)),
    )


def _tester_variables(
    tester: Any, order: Sequence[Node], nodes: Iterable[Node] | None
) -> tuple[NodeIndex, Sequence[Node]]:
    """The nodes, and what the tester calls each node of the order."""
    ncolumns = causaldag.tester_columns(tester)
    if ncolumns is None and nodes is None and set(order) != set(range(len(order))):
        return NodeIndex(order), order
    if ncolumns is None:
        index = NodeIndex.of_columns(nodes, len(order))
    else:
        index = column_labels(nodes, ncolumns)
    if nodes is None and (odd := [node for node in order if node not in index]):
        raise InputError(
            f"order has {listed(odd)}, and the tester's variables are 0 to {len(index) - 1}; "
            "use these numbers, or label them with nodes=[...]"
        )
    return index, [index[node] for node in order]


def _columns_in_order(index: NodeIndex, order: Sequence[Node]) -> np.ndarray:
    columns = np.array([index[node] for node in order], int)
    if len(order) < len(index):
        placed = set(order)
        missing = listed(node for node in index if node not in placed)
        raise InputError(f"order lacks {missing}; list every node, or leave these out of the data")
    return columns


def _notes(arcs: PairTable, nnodes: int, alpha: float | None) -> Iterator[str]:
    if unresolved := int((arcs.status == Status.UNRESOLVED).sum()):
        yield (
            f"{counted(unresolved, 'arc')} could not be put to every test, for too few rows, "
            "collinear columns or max_size, and may be false."
        )
    npairs = nnodes * (nnodes - 1) // 2
    if alpha is None:
        yield (
            "A tester does not say what it could have missed, so the pairs that it separated are "
            "unresolved. Give the rows to have arcs ruled out."
        )
    elif alpha * npairs > _MANY_CHANCE_PAIRS:
        yield (
            f"Each of {npairs:,} pairs is tested at the level {alpha:g}, so chance alone leaves "
            f"false arcs; alpha={1 / npairs:.0e} would leave about one at most."
        )
