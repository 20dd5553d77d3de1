"""Closures, reductions and cuts of DAGs, on the graph types that users already have."""

from knockdag.graphs.closures import (
    required_cardinality,
    robust_closure,
    transitive_closure,
    transitive_reduction,
)
from knockdag.graphs.cuts import min_vertex_cut, min_vertex_cuts
from knockdag.graphs.indexed import IndexedGraph
from knockdag.graphs.kinds import index_graph

__all__ = [
    "IndexedGraph",
    "index_graph",
    "min_vertex_cut",
    "min_vertex_cuts",
    "required_cardinality",
    "robust_closure",
    "transitive_closure",
    "transitive_reduction",
]
