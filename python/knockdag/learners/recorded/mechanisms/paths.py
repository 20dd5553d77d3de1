"""Walks in a graph that is held as a list of each node's neighbours."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def children_of(graph: Sequence[Iterable[int]]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in graph]
    for node, parents in enumerate(graph):
        for parent in parents:
            children[parent].append(node)
    return children


def reached(following: Sequence[Iterable[int]], starts: Iterable[int]) -> set[int]:
    seen = set(starts)
    waiting = list(seen)
    while waiting:
        fresh = [node for node in following[waiting.pop()] if node not in seen]
        seen.update(fresh)
        waiting += fresh
    return seen
