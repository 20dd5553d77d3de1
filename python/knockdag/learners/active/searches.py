"""What the searches for hidden arcs share. They read the rows, and propose experiments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from knockdag.learners.active.cache import ContrastCache
from knockdag.learners.active.doubts import Doubts
from knockdag.learners.active.rounds import Limits, Round
from knockdag.learners.active.values import Values
from knockdag.learners.active.verdicts import Finding, Verdicts
from knockdag.learners.priors import Priors, among


class Graph(NamedTuple):
    """The `arcs` that stand, and each node's `parents` by them. In the matrices, the row's node is
    `above` the column's, or is a `possible` further parent of it."""

    arcs: np.ndarray
    parents: list[list[int]]
    above: np.ndarray
    possible: np.ndarray

    @classmethod
    def of(cls, verdicts: Verdicts, priors: Priors) -> Graph:
        standing = verdicts.are(Finding.DIRECT, Finding.OPEN, Finding.TANGLED)
        arcs = verdicts.pairs(standing | among(*verdicts[:2], priors.known))
        above = verdicts.ancestors()
        possible = ~(np.eye(len(above), dtype=bool) | above.T)
        possible[tuple(np.concatenate([arcs, priors.forbidden]).T)] = False
        parents = [list[int]() for _ in above]
        for source, target in sorted(arcs.tolist()):
            parents[target].append(source)
        return cls(arcs, parents, above, possible)


class Search(ABC):
    """`doubts` holds the pairs that its last proposal found signs of and could not settle."""

    def __init__(self, cache: ContrastCache, values: Values, limits: Limits) -> None:
        self.cache, self.values, self.limits = cache, values, limits
        self.doubts: Doubts = {}

    @abstractmethod
    def propose(self, graph: Graph, planned: Round) -> None:
        """Add the experiments that would check what the rows suggest."""
