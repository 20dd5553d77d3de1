"""The arcs of two graphs of any kind, in common labels."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from knockdag.support import causaldag
from knockdag.support.checks import InputError, is_instance
from knockdag.support.labels import ARC_HEADINGS, Arc, Node, NodeIndex, listed, plain

_MARKS = ("arc", "edge", "weight")
# How causal-learn marks the end of an edge.
_TAIL, _HEAD, _CIRCLE = -1, 1, 2


class _Graph(NamedTuple):
    nodes: Sequence[Node] | frozenset[Node] | None  # None for a bare collection of arcs.
    arcs: frozenset[Arc]
    positional: bool = False  # The labels are only places in a matrix.


def labelled_pair(found: object, truth: object) -> tuple[frozenset[Arc], frozenset[Arc]]:
    first, second = _read(found, "found"), _read(truth, "truth")
    first, second = _labelled(first, second, "found"), _labelled(second, first, "truth")
    ours, theirs = _labels(first), _labels(second)
    if ours and theirs and ours.isdisjoint(theirs) and _should_overlap(first, second):
        raise InputError(
            f"the two graphs share no node: found has {listed(sorted(ours, key=str), 3)} and truth "
            f"has {listed(sorted(theirs, key=str), 3)}; give both the same labels"
        )
    return first.arcs, second.arcs


def _labels(graph: _Graph) -> set[Node]:
    return {node for arc in graph.arcs for node in arc} if graph.nodes is None else set(graph.nodes)


def _should_overlap(first: _Graph, second: _Graph) -> bool:
    # Two bare collections of arcs may well lie in different parts of one graph.
    return first.nodes is not None or second.nodes is not None


def _read(graph: Any, name: str) -> _Graph:
    if hasattr(graph, "arcs") and hasattr(graph, "nodes"):
        nodes = causaldag.nodes_of(graph)
        edges = [tuple(edge) for edge in getattr(graph, "edges", ())]  # Those of a cd.PDAG.
        arcs = [*graph.arcs, *edges, *(edge[::-1] for edge in edges)]
        return _Graph(nodes if isinstance(nodes, Sequence) else frozenset(nodes), _arcs(arcs, name))
    if is_instance(graph, "igraph", "Graph"):
        directed = graph if graph.is_directed() else graph.as_directed()
        arcs = directed.get_edgelist()
        numbered = _Graph(tuple(range(graph.vcount())), _arcs(arcs, name), positional=True)
        return _renamed(numbered, graph.vs["name"]) if "name" in graph.vs.attributes() else numbered
    if hasattr(graph, "get_graph_edges"):  # causal-learn's, whose nodes are X1, X2, ... by default.
        labels, matrix = graph.get_node_names(), _from_matrix(graph.graph, name, are_ends=True)
        is_numbered = labels == [f"X{number + 1}" for number in range(len(labels))]
        return matrix if is_numbered else _renamed(matrix, labels)
    if is_instance(graph, "networkx", "Graph"):
        directed = graph if graph.is_directed() else graph.to_directed()
        # Numbered nodes come in the order of their first edge, which says nothing.
        nodes = frozenset(graph) if set(graph) == set(range(len(graph))) else tuple(graph)
        return _Graph(nodes, _arcs(directed.edges(), name))
    if hasattr(type(graph), "to_pandas"):
        graph = graph.to_pandas()
    if is_instance(graph, "pandas", "DataFrame"):
        return _from_frame(graph, name)
    if isinstance(graph, tuple) and len(graph) == 2 and getattr(graph[0], "ndim", 0) == 2:
        # A matrix and its labels, as from causaldag's DAG.to_amat.
        return _renamed(_from_matrix(graph[0], name), tuple(NodeIndex.of_columns(graph[1])))
    if hasattr(graph, "shape") or _is_nested_matrix(graph):
        return _from_matrix(graph, name)
    if isinstance(graph, Mapping):
        graph = [pair for pair, weight in graph.items() if not _is_zero(weight)]
    if isinstance(graph, Iterable) and not isinstance(graph, str | bytes):
        return _Graph(None, _arcs(graph, name))
    raise InputError(
        f"{name} is {graph!r:.60}, which is not a graph; give a Discovery, a model, a DAG, "
        "an adjacency matrix or a set of (source, target) pairs"
    )


def _arcs(pairs: Iterable[Any], name: str) -> frozenset[Arc]:
    """Pairs, or triples in which a weight of 0 says that there is no arc."""
    arcs = set()
    for pair in pairs:
        row = list(map(plain, pair)) if isinstance(pair, tuple | list | np.ndarray) else []
        weighted = len(row) == 3 and isinstance(row[2], Real) and row[2] == row[2]
        if (len(row) != 2 and not weighted) or not all(isinstance(end, Hashable) for end in row):
            raise InputError(f"{name} holds {pair!r:.60}; give (source, target) pairs")
        if row[0] != row[1] and not (weighted and row[2] == 0):
            arcs.add((row[0], row[1]))
    return frozenset(arcs)


def _is_zero(weight: object) -> bool:
    return isinstance(weight := plain(weight), Real) and weight == 0


def _is_nested_matrix(graph: object) -> bool:
    if not isinstance(graph, list) or not graph:
        return False
    square = all(isinstance(row, list) and len(row) == len(graph) for row in graph)
    return square and (len(graph) != 2 or graph[0][0] == graph[1][1] == 0)


def _from_frame(frame: Any, name: str) -> _Graph:
    if set(frame.index) == set(frame.columns):
        nodes = tuple(NodeIndex(frame.columns))
        matrix = _from_matrix(frame.loc[list(nodes)].to_numpy(), name)
        return matrix if nodes == matrix.nodes else _renamed(matrix, nodes)
    columns = {str(column).casefold(): column for column in frame.columns}
    unnamed = [("0", "1")] if list(columns) in (["0", "1"], ["0", "1", "2"]) else []
    ends = next((pair for pair in [*ARC_HEADINGS, *unnamed] if set(pair) <= columns.keys()), None)
    if ends is None:
        raise InputError(
            f"{name} has the columns {listed(frame.columns)}; give the columns 'source' and "
            "'target', or the same labels on rows and columns"
        )
    sources, targets = (frame[columns.pop(end)] for end in ends)
    # A table of all pairs has a column that is 0 or false for those that are no arcs.
    marks = [columns[word] for word in _MARKS if word in columns] or [
        column
        for column in columns.values()
        if len(columns) == 1 and frame[column].isin([-1, 0, 1]).all()
    ]
    weights = frame[marks[0]] if marks else [1] * len(frame)
    rows = zip(sources, targets, weights, strict=True)
    return _Graph(None, _arcs((row[:2] for row in rows if not _is_zero(row[2])), name))


def _from_matrix(matrix: Any, name: str, are_ends: bool = False) -> _Graph:
    is_sparse = hasattr(matrix, "tocoo")
    matrix = matrix.tocoo() if is_sparse else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has shape {matrix.shape} and type {matrix.dtype}; give a square matrix of "
            "numbers, or a set of (source, target) pairs"
        )
    if np.isnan(matrix.data if is_sparse else matrix).any():
        raise InputError(f"{name} holds NaN; give 0 where there is no arc")
    arcs: frozenset[Any] = _arcs(
        zip(*(end.tolist() for end in matrix.nonzero()), strict=True), name
    )
    if not is_sparse and (are_ends or _holds_ends(matrix, arcs)):
        arcs = frozenset(arc for arc in arcs if matrix[arc] != _HEAD)
    return _Graph(tuple(range(matrix.shape[0])), arcs, positional=True)


def _holds_ends(matrix: np.ndarray, arcs: frozenset[Any]) -> bool:
    """Whether a matrix marks both ends of each edge, as causal-learn's does."""
    marks = {matrix[arc] for arc in arcs}
    is_mutual = all(arc[::-1] in arcs for arc in arcs)
    return is_mutual and _TAIL in marks and marks <= {_TAIL, _HEAD, _CIRCLE}


def _renamed(matrix: _Graph, nodes: Sequence[Node]) -> _Graph:
    return _Graph(nodes, frozenset((nodes[i], nodes[j]) for i, j in matrix.arcs))  # type: ignore[call-overload]


def _labelled(graph: _Graph, other: _Graph, name: str) -> _Graph:
    """Give a matrix the labels of the other graph."""
    if not graph.positional or graph.nodes is None or other.nodes is None:
        return graph
    if len(graph.nodes) != len(other.nodes):
        raise InputError(
            f"{name} is a matrix of {len(graph.nodes):,} nodes and the other graph has "
            f"{len(other.nodes):,}; give it as a set of (source, target) pairs"
        )
    if isinstance(other.nodes, frozenset):
        return graph  # Without an order, the labels must be the places.
    return _renamed(graph, tuple(map(plain, other.nodes)))
