"""The evidence on ordered pairs of nodes, as columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from knockdag.screen import Regime
from knockdag.support.labels import Node

UNMEASURED_UNIT = "an activation counts as one unit up, and any other intervention as one down"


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
    held fixed, or -1 if no experiment decided. Where one pair of regimes decided, it is at the same
    place in `deciding`. `evidence` is a place in `evidence_names`: a few words on what the status
    rests on. `probability` is the chance that the pair is an arc.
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
    deciding: Sequence[tuple[Regime, Regime]] = ()
    probability: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, column in self._columns().items():
            view = column.view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)
        for name in ("evidence_names", "held_sets"):
            if isinstance(items := getattr(self, name), list):
                object.__setattr__(self, name, tuple(items))

    def __reduce__(self) -> tuple[type[PairTable], tuple[object, ...]]:
        # Unpickled arrays are writable, so they pass through the constructor again.
        return PairTable, tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self.source)

    def take(self, entries: np.ndarray) -> PairTable:
        """The entries at these places, or under this mask."""
        return replace(self, **{name: column[entries] for name, column in self._columns().items()})

    def ranked(self) -> PairTable:
        """The entries from the highest score to the lowest."""
        return self.take(np.lexsort((self.target, self.source, -self.score)))

    def matrix(self, nnodes: int) -> csr_array:
        """The adjacency matrix of the entries."""
        ones = np.ones(len(self), dtype=int)
        return csr_array((ones, (self.source, self.target)), shape=(nnodes, nnodes))

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


class OtherPairs(Protocol):
    """The evidence on the pairs that a learner did not list, worked out only when asked for."""

    def table(self, source: np.ndarray, target: np.ndarray) -> PairTable:
        """An entry for each of these pairs, in the order given; none is selected."""
