"""Minimum directed vertex cuts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from knockdag.graphs.kinds import index_graph
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Arc, Node, NodeIndex
from knockdag.support.resources import thread_count


def min_vertex_cut(
    g: Any, source: Node, target: Node, *, max_size: int | None = None
) -> set[Node] | None:
    """The fewest other nodes that meet every directed path from source to target.

    An arc source -> target is ignored. Of several such sets, this is the one nearest the source.

    Parameters
    ----------
    g : cd.DAG, nx.DiGraph, or a dense or sparse adjacency matrix
        The nodes of a matrix are 0, 1, 2, ...
    source, target : node
    max_size : int, optional
        Give up once the cut is known to have more nodes than this.

    Returns
    -------
    A set of nodes, empty if there is no path; None if it would exceed `max_size`.

    Raises
    ------
    InputError
        If `g` has a cycle or lacks one of the two nodes, or if they are the same.

    Examples
    --------
    >>> import networkx as nx
    >>> min_vertex_cut(nx.DiGraph(["ab", "bc", "cd", "ad"]), "a", "d")
    {'b'}
    """
    return min_vertex_cuts(g, [(source, target)], max_size=max_size, threads=1)[0]


def min_vertex_cuts(
    g: Any, pairs: Iterable[Arc], *, max_size: int | None = None, threads: int | None = None
) -> list[set[Node] | None]:
    """The `min_vertex_cut` of each (source, target) pair, much faster than one call for each.

    Examples
    --------
    >>> import networkx as nx
    >>> diamond = nx.DiGraph([(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)])
    >>> min_vertex_cuts(diamond, [(0, 3), (0, 4), (4, 0)])
    [{1, 2}, {3}, set()]
    >>> min_vertex_cuts(diamond, [(0, 3), (0, 4)], max_size=1)
    [None, {3}]
    """
    graph = index_graph(g)
    nodes = graph.nodes
    bound = len(nodes) if max_size is None else whole_number("max_size", max_size, 0)
    source, target = _pair_positions(nodes, pairs).T
    with graph.acyclic() as dag:
        cuts = dag.min_vertex_cuts(source, target, min(bound, len(nodes)), thread_count(threads))
    if isinstance(nodes, range):
        return [cut if cut is None else set(cut) for cut in cuts]
    return [cut if cut is None else {nodes[node] for node in cut} for cut in cuts]


def _pair_positions(nodes: Sequence[Node], pairs: Iterable[Arc]) -> np.ndarray:
    if not isinstance(pairs, Iterable):
        raise InputError(f"pairs is {pairs!r}; give a list of (source, target) pairs")
    given: Any = pairs if isinstance(pairs, np.ndarray) else list(pairs)
    if isinstance(nodes, range):
        with suppress(ValueError):  # Pairs of uneven length, which NodeIndex names below.
            ends = np.asarray(given)
            if ends.dtype.kind in "iu" and ends.shape[1:] == (2,):
                known = (ends >= 0) & (ends < len(nodes))
                if known.all() and (ends[:, 0] != ends[:, 1]).all():
                    return ends
    index = NodeIndex()
    index.update(zip(nodes, range(len(nodes)), strict=True))
    return index.arcs(given, "pairs")
