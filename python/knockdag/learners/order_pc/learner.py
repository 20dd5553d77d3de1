"""The public function, and the reading of its arguments."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
from scipy import sparse, special

from knockdag import _core
from knockdag.learners.order_pc.evidence import Evidence
from knockdag.learners.order_pc.observations import Observations
from knockdag.results import Discovery, PairTable, Status
from knockdag.results.wording import counted
from knockdag.support import causaldag
from knockdag.support.checks import InputError, probability, whole_number
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import progress_bar, require_memory, thread_count
from knockdag.systems.parameters import real_array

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
    paths cancel and that no cause is hidden.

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
        numbered = set(ranked) == set(range(len(ranked)))
        index = NodeIndex((range(len(ranked)) if numbered else ranked) if nodes is None else nodes)
        columns, observations = _columns_in_order(index, ranked), None
        variables = ranked if nodes is None else columns.tolist()
        independent = _by_place(data if alpha is None else _at_level(data, level), variables)
    else:
        values, index = _read_table(data, nodes)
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

    evidence = Evidence(lists, tuple(index), columns, observations)
    arcs = evidence.arcs(least_score=-special.ndtri(level / 2))
    return Discovery(
        method="order_pc",
        nodes=tuple(index),
        pairs=arcs,
        other_pairs=evidence,
        notes=tuple(_notes(arcs, len(index), None if observations is None else level)),
    )


def _read_table(data: Any, nodes: Iterable[Node] | None) -> tuple[np.ndarray, NodeIndex]:
    if hasattr(data, "select_dtypes"):
        if text := list(data.select_dtypes(exclude=["number", "bool"])):
            raise InputError(f"data has no numbers in {listed(text)}; leave out or convert these")
        values = data.to_numpy(float, na_value=np.nan)
    elif sparse.issparse(data):
        require_memory(8 * math.prod(data.shape), "a dense copy of data", "use fewer rows or nodes")
        values = real_array("data", data).toarray()
    elif np.ma.is_masked(data):
        raise InputError("data has masked values; remove those rows")
    elif isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        values = np.asarray(data)
    else:
        values = real_array("data", data)
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(f"data has shape {values.shape}; give a column for each node")
    if hasattr(data, "columns"):
        if nodes is not None:
            raise InputError("the table's columns already name the nodes; leave out nodes=")
        nodes = data.columns
    index = NodeIndex(range(values.shape[1]) if nodes is None else nodes)
    if len(index) != values.shape[1]:
        raise InputError(f"nodes has {len(index)} labels; data has {values.shape[1]} columns")
    return values, index


def _columns_in_order(index: NodeIndex, order: Sequence[Node]) -> np.ndarray:
    columns = np.array([index[node] for node in order], int)
    if len(order) < len(index):
        placed = set(order)
        missing = listed(node for node in index if node not in placed)
        raise InputError(f"order lacks {missing}; list every node, or leave these out of the data")
    return columns


def _at_level(tester: Any, alpha: float) -> Any:
    """A copy of the tester with this level; one whose test has no level is left as it is."""
    if not hasattr(tester, "kwargs") or "alpha" not in inspect.signature(tester.ci_test).parameters:
        return tester
    tester = copy.copy(tester)
    tester.kwargs = {**tester.kwargs, "alpha": alpha}
    return tester


def _by_place(tester: Any, variables: Sequence[Node]) -> Callable[[int, int, list[int]], bool]:
    test = causaldag.ci_test(tester)
    return lambda i, j, given: test(variables[i], variables[j], [variables[k] for k in given])


def _notes(arcs: PairTable, nnodes: int, alpha: float | None) -> Iterator[str]:
    if unresolved := int((arcs.status == Status.UNRESOLVED).sum()):
        yield (
            f"{counted(unresolved, 'arc')} could not be put to every test, for too few rows, "
            "collinear columns or max_size, and may be false."
        )
    npairs = nnodes * (nnodes - 1) // 2
    if alpha is not None and alpha * npairs > _MANY_CHANCE_PAIRS:
        yield (
            f"Each of {npairs:,} pairs is tested at the level {alpha:g}, so chance alone leaves "
            f"false arcs; alpha={1 / npairs:.0e} would leave about one at most."
        )
