"""The models and graphs that the toolkit takes."""

from __future__ import annotations

from collections.abc import Iterable, Set
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from knockdag.graphs import IndexedGraph, index_graph
from knockdag.support import causaldag
from knockdag.support.checks import InputError
from knockdag.support.labels import Arc, Node, NodeIndex, listed
from knockdag.systems import LinearModel

if TYPE_CHECKING:
    import pandas as pd


def linear_model(model: Any) -> LinearModel:
    if causaldag.is_gauss_dag(model):
        return LinearModel.from_gauss_dag(model)
    if not isinstance(model, LinearModel):
        raise InputError(
            f"the model is a {type(model).__name__}; give a kd.LinearModel or a cd.GaussDAG "
            "(kd.systems.model_on puts weights on a graph)"
        )
    return model


def noisy_model(model: Any) -> LinearModel:
    """A linear model in which no node is a function of the others."""
    model = linear_model(model)
    if silent := [model.nodes[node] for node in np.flatnonzero(model.noise_sd == 0)]:
        raise InputError(f"noise_sd is 0 for {listed(silent)}; give every node some noise")
    return model


def is_arc_set(graph: Any) -> bool:
    return isinstance(graph, Set | list | tuple)


def structure(graph: Any, nodes: Iterable[Node] | None = None) -> IndexedGraph:
    """A DAG of any kind, as positions among `nodes` or among its own nodes."""
    if hasattr(graph, "nodes") and hasattr(graph, "arcs") and not causaldag.is_dag(graph):
        own = _from_arcs(graph.arcs, graph.nodes)  # A model or a result.
    elif is_arc_set(graph):
        own = _from_arcs(graph, dict.fromkeys(end for arc in graph for end in _ends(arc)))
    else:
        own = index_graph(graph)
        if nodes is not None and isinstance(own.nodes, range):  # A matrix has no labels.
            if len(labels := tuple(nodes)) != len(own.nodes):
                raise InputError(f"the matrix has {len(own.nodes)} rows; give {len(labels)}")
            own = own._replace(nodes=labels)
    own.topological_order()
    if nodes is None:
        return own
    index = NodeIndex(nodes)
    position = np.array([index[node] for node in own.nodes], dtype=np.int32)
    return IndexedGraph(tuple(index), position[own.source], position[own.target])


def arcs_of(graph: IndexedGraph) -> list[Arc]:
    ends = zip(graph.source.tolist(), graph.target.tolist(), strict=True)
    return [(graph.nodes[source], graph.nodes[target]) for source, target in ends]


def adjacency(graph: IndexedGraph) -> sparse.csr_array:
    entries = np.ones(len(graph.source), bool), (graph.source, graph.target)
    return sparse.csr_array(entries, shape=(len(graph.nodes),) * 2)


def frame(
    values: np.ndarray, columns: Iterable[Node], rows: Iterable[Node] | None = None
) -> pd.DataFrame:
    import pandas as pd

    index = None if rows is None else pd.Index(list(rows), tupleize_cols=False)
    return pd.DataFrame(values, index, pd.Index(list(columns), tupleize_cols=False), copy=False)


def _ends(arc: Any) -> Any:
    return arc if isinstance(arc, tuple | list) else ()  # NodeIndex.arcs names the fault.


def _from_arcs(arcs: Iterable[Arc], nodes: Iterable[Node]) -> IndexedGraph:
    index = NodeIndex(nodes)
    return IndexedGraph(tuple(index), *np.unique(index.arcs(arcs, "the graph"), axis=0).T)
