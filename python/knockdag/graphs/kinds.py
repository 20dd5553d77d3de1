"""The kinds of graph that users hold, each with its way into arrays and back."""

from __future__ import annotations

from itertools import chain, pairwise
from typing import Any

import numpy as np

from knockdag.graphs.indexed import IndexedGraph, Rows
from knockdag.support import causaldag
from knockdag.support.checks import InputError, is_instance
from knockdag.support.labels import NodeIndex, listed
from knockdag.support.resources import require_memory

_KINDS = "give a cd.DAG, an nx.DiGraph, or a dense or sparse adjacency matrix"


class GraphKind:
    """A user's graph, read into `indexed`, which can make another of its kind on its nodes."""

    indexed: IndexedGraph
    bytes_per_arc: float  # The peak, while a result is built.
    by_column = False  # Whether `build` takes the rows of the reversed graph.

    def build(self, rows: Rows) -> Any:
        raise NotImplementedError


def _check_matrix(matrix: Any) -> None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the adjacency matrix has shape {matrix.shape}; give a square one")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"the adjacency matrix holds {matrix.dtype} values; give real numbers")


def _check_entries(graph: IndexedGraph, entries: np.ndarray) -> None:
    if entries.dtype.kind == "f" and (unknown := np.isnan(entries)).any():
        ends = (graph.nodes[end[unknown.argmax()]] for end in (graph.source, graph.target))
        raise InputError(f"the adjacency matrix holds NaN at [{listed(ends)}]; write 0 for no arc")


def _compress(matrix_class: Any, rows: Rows) -> Any:
    offsets, target = rows
    if len(target) <= np.iinfo(np.int32).max:
        offsets = offsets.astype(np.int32)  # Or scipy would widen the targets to match.
    shape = (len(offsets) - 1,) * 2
    matrix = matrix_class((np.ones(len(target), bool), target, offsets), shape=shape)
    matrix.has_canonical_format = True
    return matrix


class _Sparse(GraphKind):
    def __init__(self, matrix: Any) -> None:
        _check_matrix(matrix)
        self._class = type(matrix)
        self._compressed = matrix.format in ("csr", "csc")
        self.by_column = matrix.format == "csc"
        self.bytes_per_arc = {"csr": 5, "csc": 5, "coo": 14, "dok": 200}.get(matrix.format, 60)
        if not self._compressed:
            matrix = matrix.tocsr()
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        self._compressed_class = type(matrix)
        major, minor = Rows(matrix.indptr, matrix.indices).source(), matrix.indices
        ends = (minor, major) if self.by_column else (major, minor)
        self.indexed = IndexedGraph(range(matrix.shape[0]), *ends)
        _check_entries(self.indexed, matrix.data)

    def build(self, rows: Rows) -> Any:
        matrix = _compress(self._compressed_class, rows)
        return matrix if self._compressed else self._class(matrix)


class _Dense(GraphKind):
    bytes_per_arc = 7

    def __init__(self, matrix: np.ndarray, nodes: list[Any] | None = None) -> None:
        _check_matrix(matrix)
        nnodes = len(matrix)
        require_memory(nnodes**2, f"a dense graph of {nnodes:,} nodes", "give a sparse matrix")
        by_column = matrix.flags.f_contiguous
        scanned = matrix.T if by_column else matrix
        major, minor = np.divmod(np.flatnonzero(scanned != 0), max(nnodes, 1))
        ends = (minor, major) if by_column else (major, minor)
        self.indexed = IndexedGraph(range(nnodes) if nodes is None else nodes, *ends)
        _check_entries(self.indexed, matrix[ends])

    def build(self, rows: Rows) -> Any:
        from scipy import sparse

        return _compress(sparse.csr_array, rows).toarray()


class _Frame(_Dense):
    def __init__(self, frame: Any) -> None:
        nodes = list(NodeIndex(frame.index))
        if odd := set(nodes) ^ set(NodeIndex(frame.columns)):
            raise InputError(
                f"the adjacency table has {listed(odd)} among its rows or its columns but not "
                "both; label both with the nodes"
            )
        self._frame = frame
        try:
            values = frame.reindex(columns=frame.index).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"the adjacency table must hold numbers: {error}") from None
        super().__init__(values, nodes)

    def build(self, rows: Rows) -> Any:
        index = self._frame.index
        frame = type(self._frame)(super().build(rows), index=index, columns=index, copy=False)
        return frame.reindex(columns=self._frame.columns)


def _positions(nodes: list[Any], labels: Any, count: int) -> np.ndarray:
    position = dict(zip(nodes, range(len(nodes)), strict=True))
    return np.fromiter(map(position.__getitem__, labels), np.int32, count)


def _labels(nodes: Any, positions: np.ndarray) -> list[Any]:
    return np.fromiter(nodes, object, len(nodes))[positions].tolist()


class _Networkx(GraphKind):
    bytes_per_arc = 200

    def __init__(self, graph: Any) -> None:
        if not graph.is_directed():
            raise InputError(f"the graph is an undirected {type(graph).__name__}; {_KINDS}")
        if graph.is_multigraph():
            raise InputError("the graph is a MultiDiGraph; convert it with nx.DiGraph(graph)")
        self._graph = graph
        successors = dict(graph.adjacency())
        nodes, children = list(successors), successors.values()
        sizes = np.fromiter(map(len, children), np.int64, len(nodes))
        self.indexed = IndexedGraph(
            nodes,
            np.arange(len(nodes), dtype=np.int32).repeat(sizes),
            _positions(nodes, chain.from_iterable(children), int(sizes.sum())),
        )

    def build(self, rows: Rows) -> Any:
        given, nodes = self._graph, self.indexed.nodes
        graph = given.__class__()
        graph.graph.update(given.graph)
        # The three dictionaries are filled directly, which add_edges_from takes far longer to do.
        graph._node.update({node: given._node[node].copy() for node in nodes})
        parents: list[dict[Any, Any]] = [{} for _ in nodes]
        graph._pred.update(zip(nodes, parents, strict=True))
        for node, (start, end) in zip(nodes, pairwise(rows.offsets.tolist()), strict=True):
            children: dict[Any, Any] = {}
            graph._succ[node] = children
            for target in rows.target[start:end].tolist():
                children[nodes[target]] = parents[target][node] = {}
            for child, attributes in given._succ[node].items():
                if attributes and child in children:
                    children[child].update(attributes)
        return graph


class _Causaldag(GraphKind):
    bytes_per_arc = 350

    def __init__(self, dag: Any) -> None:
        nodes, arcs = list(causaldag.nodes_of(dag)), dag.arcs
        ends = _positions(nodes, chain.from_iterable(arcs), 2 * len(arcs))
        self.indexed = IndexedGraph(nodes, ends[0::2], ends[1::2])

    def build(self, rows: Rows) -> Any:
        nodes = self.indexed.nodes
        arcs = zip(_labels(nodes, rows.source()), _labels(nodes, rows.target), strict=True)
        return causaldag.make_dag(nodes, arcs)


def kind_of(graph: Any) -> GraphKind:
    if is_instance(graph, "scipy.sparse", "sparray") or is_instance(
        graph, "scipy.sparse", "spmatrix"
    ):
        return _Sparse(graph)
    if is_instance(graph, "networkx", "Graph"):
        return _Networkx(graph)
    if causaldag.is_dag(graph):
        return _Causaldag(graph)
    if is_instance(graph, "pandas", "DataFrame"):
        return _Frame(graph)
    if isinstance(graph, np.ndarray):
        return _Dense(np.asarray(graph))
    hint = ", as its to_dag() does" if hasattr(graph, "to_dag") else ""
    raise InputError(f"the graph is a {type(graph).__name__}; {_KINDS}{hint}")


def index_graph(graph: Any) -> IndexedGraph:
    """`(nodes, source, target)` of any kind of graph. A matrix has the nodes 0, 1, 2, ..."""
    return kind_of(graph).indexed
