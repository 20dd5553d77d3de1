"""Partial correlations and d-connection, for many conditioning sets at once."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from knockdag.graphs import IndexedGraph

_ENTRIES_PER_BATCH = 1 << 17


def conditioning_sets(nnodes: int, largest: int) -> Iterator[np.ndarray]:
    """Batches of sets of one size, a set in each row, from the empty set up."""
    batch = max(_ENTRIES_PER_BATCH // nnodes**2, 1)
    for size in range(largest + 1):
        sets = itertools.combinations(range(nnodes), size)
        while chunk := list(itertools.islice(sets, batch)):
            yield np.array(chunk, dtype=int)


def d_connected(graph: IndexedGraph, sets: np.ndarray) -> np.ndarray:
    """Entry [s, i, j], for i < j outside set s, says whether they are d-connected given it."""
    nnodes, each = len(graph.nodes), np.arange(len(sets))
    free = np.ones((len(sets), nnodes), bool)
    free[each[:, None], sets] = False
    # above[s, j, a]: a is j, or a directed path from a to j leaves only nodes outside the set.
    above = np.broadcast_to(np.eye(nnodes, dtype=bool), (len(sets), nnodes, nnodes)).copy()
    for node in graph.topological_order():
        parents = graph.source[graph.target == node]
        above[:, node] |= (above[:, parents] & free[:, parents, None]).any(axis=1)
    counts = above.astype(np.float32)
    connected = counts @ counts.transpose(0, 2, 1) > 0
    # Two such connections that meet head to head in a member of the set join into one.
    for members in sets.T:
        through = connected[each, members]
        connected |= through[:, :, None] & through[:, None, :]
    return np.triu(connected & free[:, :, None] & free[:, None, :], 1)


def partial_correlations(covariance: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Entry [..., s, i, j] is that of i and j given set s; it means nothing for its members."""
    each = np.arange(len(sets))
    left = np.repeat(covariance[..., None, :, :], len(sets), axis=-3)
    for members in sets.T:
        row = left[..., each, members, :]
        left -= row[..., :, None] * (row / row[..., each, members, None])[..., None, :]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        scale = np.diagonal(left, axis1=-2, axis2=-1) ** -0.5
        return left * scale[..., :, None] * scale[..., None, :]
