"""The evidence on ordered pairs of nodes, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from knockdag.support.labels import Node


class Status(IntEnum):
    """How an arc is known, or that it was rejected. Users see the name in lower case."""

    ABSENT = 0
    UNRESOLVED = 1
    UNDIRECTED = 2
    INFERRED = 3
    DIRECT = 4


@dataclass(frozen=True, eq=False)
class PairTable:
    """One entry for each ordered pair, in any order. An undirected pair has an entry each way.

    `source` and `target` are positions in `Discovery.nodes`, and `selected` marks the members of
    `Discovery.arcs`. `effect` is the change in the target for a unit of the source, between `low`
    and `high` with 95% confidence; NaN stands for a number that is not known. A higher `score` is
    more likely an arc. `held` is a place in `held_sets`: the nodes that the deciding experiment
    held fixed, or -1 if no experiment decided. `evidence` is a place in `evidence_names`: a few
    words on what the status rests on.
    """

    source: np.ndarray
    target: np.ndarray
    selected: np.ndarray
    status: np.ndarray
    effect: np.ndarray
    low: np.ndarray
    high: np.ndarray
    pvalue: np.ndarray
    score: np.ndarray
    evidence: np.ndarray
    evidence_names: Sequence[str]
    held: np.ndarray | None = None
    held_sets: Sequence[frozenset[Node]] = ()
    stability: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.source)


class OtherPairs(Protocol):
    """The evidence on the pairs that a learner did not list, worked out only when asked for."""

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        """An entry for each of these pairs, in the order given; none is selected."""
