"""Chickering's reversal of an arc."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from knockdag.graphs import min_vertex_cut
from knockdag.graphs.indexed import Rows
from knockdag.graphs.kinds import kind_of
from knockdag.support import causaldag
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.systems import LinearModel
from knockdag.theory.admissibility import fit
from knockdag.theory.inputs import adjacency, arcs_of, is_arc_set, structure


def reverse_arc(g: Any, source: Node, target: Node) -> Any:
    """Turn an arc round, and give each end the other's parents (Definition 13).

    The new graph can represent every distribution that the old one can.

    Parameters
    ----------
    g : cd.DAG, nx.DiGraph, adjacency matrix, set of arcs, LinearModel or cd.GaussDAG

    Returns
    -------
    A new graph of the same kind. For a model, the LinearModel with the same distribution, in
    which an arc whose weight has become 0 is left out.

    Raises
    ------
    InputError
        If there is no such arc, or if another path would make the result a cycle.

    Examples
    --------
    >>> sorted(reverse_arc({("x", "z"), ("y", "z")}, "y", "z"))
    [('x', 'y'), ('x', 'z'), ('z', 'y')]
    """
    graph = structure(g)
    ((tail, head),) = NodeIndex(graph.nodes).arcs([(source, target)], "the arc").tolist()
    own = (graph.source == tail) & (graph.target == head)
    if not own.any():
        raise InputError(f"there is no arc {source!r} -> {target!r}; give an arc of the graph")
    if cut := min_vertex_cut(adjacency(graph), tail, head):
        between = (label for at, label in enumerate(graph.nodes) if at in cut)
        raise InputError(
            f"reversing {source!r} -> {target!r} would close a cycle through "
            f"{listed(between)}; reverse the arcs of that path first"
        )
    into_ends = np.isin(graph.target, (tail, head))
    parents = np.unique(graph.source[into_ends & ~own])
    graph = graph._replace(
        source=np.r_[graph.source[~into_ends], parents, parents, head],
        target=np.r_[graph.target[~into_ends], np.repeat([tail, head], len(parents)), tail],
    )
    if isinstance(g, LinearModel) or causaldag.is_gauss_dag(g):
        return fit(arcs_of(graph), g)
    if is_arc_set(g):
        return frozenset(arcs_of(graph))
    kind = kind_of(g)
    matrix = sparse.csr_array(adjacency(graph).T if kind.by_column else adjacency(graph))
    return kind.build(Rows(matrix.indptr, matrix.indices))
