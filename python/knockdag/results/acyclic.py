"""The largest part of a learned graph that a DAG can hold."""

from __future__ import annotations

import heapq
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from knockdag.results.pairs import PairTable, Status
from knockdag.support.checks import one_of
from knockdag.support.labels import Node, listed


class DroppedArcsWarning(UserWarning):
    """A conversion to a DAG left out arcs of the result."""


def acyclic_arcs(arcs: PairTable, nodes: Sequence[Node], undirected: str) -> PairTable:
    """The entries of `arcs`, which are ranked, that form a DAG. It warns of what is left out."""
    one_of("undirected", undirected, ("drop", "orient"))
    open_pair = arcs.status == Status.UNDIRECTED
    directed = np.flatnonzero(~open_pair)
    closing = directed[closing_arcs(arcs.source[directed], arcs.target[directed], len(nodes))]
    kept = ~open_pair
    kept[closing] = False
    losses = []
    if len(closing):
        names = _named(arcs.take(closing), nodes, "->")
        losses.append(f"to break loops, their weakest arcs were dropped: {names}")
    if undirected == "orient" and open_pair.any():
        rank = _extension_order(arcs, kept, open_pair, len(nodes))
        kept |= open_pair & (rank[arcs.source] < rank[arcs.target])
    elif open_pair.any():
        names = _named(arcs.take(open_pair & (arcs.source < arcs.target)), nodes, "--")
        losses.append(
            f"pairs whose direction the data do not give were dropped: {names} "
            '(undirected="orient" picks directions for them)'
        )
    if losses:
        message = f"a DAG cannot hold the whole result; {'; '.join(losses)}. to_nx() keeps all"
        warnings.warn(message, DroppedArcsWarning, stacklevel=3)
    return arcs.take(kept)


def closing_arcs(source: np.ndarray, target: np.ndarray, nnodes: int) -> np.ndarray:
    """Mark each arc that would close a loop among the unmarked arcs before it."""
    graph = csr_array((np.ones(len(source), dtype=bool), (source, target)), (nnodes, nnodes))
    _, component = connected_components(graph, connection="strong")
    on_loop = np.flatnonzero(component[source] == component[target])
    members, ends = np.unique([source[on_loop], target[on_loop]], return_inverse=True)
    own = np.arange(len(members))
    reach = np.zeros((len(members), (len(members) + 7) // 8), dtype=np.uint8)  # Rows of bits.
    reach[own, own // 8] = 1 << (own % 8)
    closing = np.zeros(len(source), dtype=bool)
    for arc, tail, head in zip(on_loop.tolist(), *ends.reshape(2, -1).tolist(), strict=True):
        if reach[head, tail // 8] >> (tail % 8) & 1:
            closing[arc] = True
        elif not reach[tail, head // 8] >> (head % 8) & 1:
            reach[(reach[:, tail // 8] >> (tail % 8) & 1).astype(bool)] |= reach[head]
    return closing


def _extension_order(
    arcs: PairTable, directed: np.ndarray, open_pair: np.ndarray, nnodes: int
) -> np.ndarray:
    """A rank for each node that follows the directed arcs, and adds no collider if it can.

    This is Dor and Tarsi's extension: remove, again and again, a node without children whose
    undirected neighbours are each adjacent to all of its other neighbours.
    """
    adjacent: dict[int, set[int]] = defaultdict(set)
    children: dict[int, set[int]] = defaultdict(set)
    loose: dict[int, set[int]] = defaultdict(set)
    for chosen, neighbours in ((directed, children), (open_pair, loose)):
        for tail, head in np.c_[arcs.source, arcs.target][chosen].tolist():
            neighbours[tail].add(head)
            adjacent[tail].add(head)
            adjacent[head].add(tail)

    def makes_collider(node: int) -> bool:
        return any(adjacent[node] - adjacent[other] - {other} for other in loose[node])

    rank = np.zeros(nnodes, dtype=int)
    sinks = sorted((makes_collider(node), -node) for node in adjacent if not children[node])
    place = len(adjacent)
    while sinks:
        node = -heapq.heappop(sinks)[1]
        if rank[node]:
            continue
        rank[node], place = place, place - 1
        for other in adjacent[node]:
            for neighbours in (adjacent, children, loose):
                neighbours[other].discard(node)
        for other in adjacent[node]:
            if not children[other]:
                heapq.heappush(sinks, (makes_collider(other), -other))
    return rank


def _named(arcs: PairTable, nodes: Sequence[Node], mark: str) -> str:
    ends = zip(arcs.source, arcs.target, strict=True)
    return listed(ends, 10, lambda arc: f"{nodes[arc[0]]} {mark} {nodes[arc[1]]}")
