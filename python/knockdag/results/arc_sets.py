"""The arcs of two graphs of any kind, in common labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from knockdag.support import causaldag
from knockdag.support.checks import InputError
from knockdag.support.labels import Arc, Node, NodeIndex, listed, plain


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
    if hasattr(graph, "to_directed"):
        directed = graph if graph.is_directed() else graph.to_directed()
        # Numbered nodes come in the order of their first edge, which says nothing.
        numbered = set(graph) == set(range(len(graph)))
        return _Graph(frozenset(graph) if numbered else tuple(graph), _arcs(directed.edges(), name))
    if hasattr(graph, "columns"):
        return _from_frame(graph, name)
    if isinstance(graph, tuple) and len(graph) == 2 and getattr(graph[0], "ndim", 0) == 2:
        # A matrix and its labels, as from causaldag's DAG.to_amat.
        return _renamed(_from_matrix(graph[0], name), tuple(NodeIndex.of_columns(graph[1])))
    if hasattr(graph, "shape") or _is_nested_matrix(graph):
        return _from_matrix(graph, name)
    if isinstance(graph, Iterable) and not isinstance(graph, str | bytes):
        return _Graph(None, _arcs(graph.keys() if isinstance(graph, Mapping) else graph, name))
    raise InputError(
        f"{name} is {graph!r:.60}, which is not a graph; give a Discovery, a model, a DAG, "
        "an adjacency matrix or a set of (source, target) pairs"
    )


def _arcs(pairs: Iterable[Any], name: str) -> frozenset[Arc]:
    arcs = set()
    for pair in pairs:
        if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
            raise InputError(f"{name} holds {pair!r:.60}; give (source, target) pairs")
        if pair[0] != pair[1]:
            arcs.add((plain(pair[0]), plain(pair[1])))
    return frozenset(arcs)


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
    if not {"source", "target"} <= set(frame.columns):
        raise InputError(
            f"{name} has the columns {listed(frame.columns)}; give the columns 'source' and "
            "'target', or the same labels on rows and columns"
        )
    if "arc" in frame.columns and frame["arc"].dtype == bool:  # A table of all pairs.
        frame = frame[frame["arc"]]
    return _Graph(None, _arcs(zip(frame["source"], frame["target"], strict=True), name))


def _from_matrix(matrix: Any, name: str) -> _Graph:
    is_sparse = hasattr(matrix, "tocoo")
    matrix = matrix.tocoo() if is_sparse else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has shape {matrix.shape} and type {matrix.dtype}; give a square matrix of "
            "numbers, or a set of (source, target) pairs"
        )
    if np.isnan(matrix.data if is_sparse else matrix).any():
        raise InputError(f"{name} holds NaN; give 0 where there is no arc")
    ends = zip(*(end.tolist() for end in matrix.nonzero()), strict=True)
    return _Graph(tuple(range(matrix.shape[0])), _arcs(ends, name), positional=True)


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
