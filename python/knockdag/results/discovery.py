"""The result of every learner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from knockdag.results.pairs import OtherPairs, PairTable
from knockdag.screen import Screen
from knockdag.support.labels import Arc, Node

if TYPE_CHECKING:
    from knockdag.systems import LinearModel


@dataclass(frozen=True, eq=False, kw_only=True)
class Discovery:
    """A learned graph, with the evidence for and against each arc."""

    method: str
    nodes: tuple[Node, ...]  # The measured nodes, then any unmeasured targets.
    pairs: PairTable  # Every arc, and any other pair that the learner looked at closely.
    other_pairs: OtherPairs
    screen: Screen | None = None
    nexperiments: int = 0
    nrounds: int = 0
    feedback: tuple[frozenset[Node], ...] = ()  # Groups of nodes that lie on common loops.
    confounded: frozenset[frozenset[Node]] = frozenset()  # Pairs that seem to share a hidden cause.
    unmoved: frozenset[Node] = frozenset()  # Nodes that no experiment moved.
    notes: tuple[str, ...] = ()  # Sentences that the reader of the result should see.
    model: LinearModel | None = None  # The fitted equations, where the learner has them.

    @cached_property
    def arcs(self) -> frozenset[Arc]:
        chosen = self.pairs.selected
        ends = zip(
            self.pairs.source[chosen].tolist(), self.pairs.target[chosen].tolist(), strict=True
        )
        return frozenset((self.nodes[source], self.nodes[target]) for source, target in ends)
