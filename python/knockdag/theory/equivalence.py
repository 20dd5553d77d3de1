"""What interventions on at most k nodes can and cannot tell about a DAG."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from knockdag.graphs import IndexedGraph, min_vertex_cuts
from knockdag.support.checks import whole_number
from knockdag.support.labels import Arc
from knockdag.theory.inputs import adjacency, arcs_of, structure

_BYTES_PER_ARC = 200


@dataclass(frozen=True)
class EquivalenceClass:
    """Every member has the `certain` arcs; each `open` arc is in some members and not in others.

    No member has any other arc. Not every choice among the open arcs is a member, since one may
    lie on the paths that keep another open.
    """

    certain: frozenset[Arc]
    open: frozenset[Arc]


def indistinguishable(g: Any, h: Any, k: int) -> bool:
    """Whether two DAGs have the same k-robust closure (Definition C.5 and Theorem C.6).

    Change sets from interventions on at most k nodes then cannot be relied on to tell them apart.
    Each may be a cd.DAG, an nx.DiGraph, an adjacency matrix, a model or a set of arcs.

    >>> chain = {("a", "b"), ("b", "c")}
    >>> [indistinguishable(chain, chain | {("a", "c")}, k) for k in (1, 2)]
    [True, False]
    """
    k, first, second = whole_number("k", k, 1), structure(g), structure(h)
    if isinstance(first.nodes, range):  # A matrix follows the other graph's labels.
        first = structure(g, second.nodes) if len(first.nodes) == len(second.nodes) else first
    elif isinstance(second.nodes, range) and len(first.nodes) == len(second.nodes):
        second = structure(h, first.nodes)
    return _closure(first, k) == _closure(second, k)


def equivalence_class(g: Any, k: int) -> EquivalenceClass:
    """The arcs that interventions on at most k nodes establish, and those that they leave open.

    An arc is certain exactly when fewer than k nodes block every other path between its ends.

    >>> members = equivalence_class({("a", "b"), ("b", "c")}, 1)
    >>> sorted(members.certain), sorted(members.open)
    ([('a', 'b'), ('b', 'c')], [('a', 'c')])
    """
    k, graph = whole_number("k", k, 1), structure(g)
    cuts = min_vertex_cuts(adjacency(graph), np.c_[graph.source, graph.target], max_size=k - 1)
    certain = frozenset(compress(arcs_of(graph), (cut is not None for cut in cuts)))
    return EquivalenceClass(certain, _closure(graph, k) - certain)


def _closure(graph: IndexedGraph, k: int) -> frozenset[Arc]:
    rows = graph.closure(k, bytes_per_arc=_BYTES_PER_ARC)
    return frozenset(arcs_of(IndexedGraph(graph.nodes, rows.source(), rows.target)))
