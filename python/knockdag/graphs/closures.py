"""Closures and the reduction of a DAG."""

from __future__ import annotations

from typing import Any

from knockdag.graphs.indexed import Rows
from knockdag.graphs.kinds import index_graph, kind_of
from knockdag.support.checks import whole_number
from knockdag.support.resources import thread_count


def transitive_closure(g: Any, *, threads: int | None = None) -> Any:
    """The graph with an arc from each node to each of its descendants.

    Parameters
    ----------
    g : cd.DAG, nx.DiGraph, or a dense or sparse adjacency matrix
        In a matrix or a DataFrame, an entry other than 0 is an arc from its row to its column.
    threads : int, optional
        By default, one for each processor. The result does not depend on it.

    Returns
    -------
    A new graph of the same kind, on the same nodes. A matrix is boolean. A networkx graph has
    copies of the attributes of its nodes and of the arcs that `g` has too.

    Raises
    ------
    InputError
        If `g` has a cycle, which the message names.
    MemoryError
        Before the work begins, if the result would not fit.

    Examples
    --------
    >>> import networkx as nx
    >>> sorted(transitive_closure(nx.DiGraph(["ab", "bc"])).edges)
    [('a', 'b'), ('a', 'c'), ('b', 'c')]
    """
    return robust_closure(g, 1, threads=threads)


def robust_closure(g: Any, k: int, *, threads: int | None = None) -> Any:
    """The graph plus each arc i -> j for which k paths from i to j share no inner node.

    No k - 1 other nodes block all of these paths, so experiments that set at most k nodes cannot
    tell whether the arc is there. For k = 1 this is the transitive closure; it shrinks as k grows.

    Parameters
    ----------
    g, threads
        As for `transitive_closure`, which also describes the result and the errors.
    k : int
        At least 1.

    Notes
    -----
    Every added arc is certain. For k from 3 to 16, the chance that any is missed is at most
    A * L / 2**60, for A added arcs and L nodes in all on k paths: below 1e-8 for ten million arcs
    and L = 1,000. For every other k there is no such chance.

    Examples
    --------
    >>> import networkx as nx
    >>> diamond = nx.DiGraph(["ab", "ac", "bd", "cd"])
    >>> robust_closure(diamond, 2).edges - diamond.edges
    {('a', 'd')}
    >>> robust_closure(diamond, 3).edges - diamond.edges
    set()
    """
    k, threads, kind = whole_number("k", k, 1), thread_count(threads), kind_of(g)
    return kind.build(
        kind.indexed.closure(
            k, bytes_per_arc=kind.bytes_per_arc, threads=threads, reverse=kind.by_column
        )
    )


def transitive_reduction(g: Any, *, threads: int | None = None) -> Any:
    """The graph without each arc whose ends a longer path also joins.

    Parameters
    ----------
    g, threads
        As for `transitive_closure`, which also describes the result and the errors.

    Examples
    --------
    >>> import networkx as nx
    >>> sorted(transitive_reduction(nx.DiGraph(["ab", "bc", "ac"])).edges)
    [('a', 'b'), ('b', 'c')]
    """
    kind = kind_of(g)
    with kind.indexed.acyclic(reverse=kind.by_column) as dag:
        return kind.build(Rows(*dag.transitive_reduction(thread_count(threads))))


def required_cardinality(g: Any, *, threads: int | None = None) -> int:
    """The least k for which `robust_closure(g, k)` is `g`.

    Experiments must set this many nodes at once to identify the graph. It is one more than the
    largest minimum cut between a node and a descendant that is not its child. It is never too
    high, and is too low with no more than the chance that `robust_closure` states.

    Parameters
    ----------
    g, threads
        As for `transitive_closure`.

    Examples
    --------
    >>> import networkx as nx
    >>> required_cardinality(nx.DiGraph(["ab", "ac", "bd", "cd"]))
    3
    """
    with index_graph(g).acyclic() as dag:
        return dag.required_cardinality(thread_count(threads))
