"""The result of every learner."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from knockdag.results.pairs import OtherPairs, PairTable
from knockdag.screen import Screen
from knockdag.support.labels import Arc, Node
from knockdag.support.resources import require_memory

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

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
        """The (source, target) pairs. An undirected pair is there in both directions."""
        return frozenset(self._labelled(self.pairs.take(self.pairs.selected)))

    @property
    def arc_table(self) -> PairTable:
        """The entries of `pairs` that are arcs, from the highest score to the lowest."""
        return self.pairs.take(self.pairs.selected).ranked()

    def to_frame(self, *, all_pairs: bool = False) -> pd.DataFrame:
        """A table with a row for each arc, from the highest score to the lowest.

        The columns are `source`, `target`, `status`, `effect` (the change in the target for a unit
        of the source), `pvalue`, `score`, `held` (the nodes that the deciding experiment held
        fixed), `low` and `high` (a 95% interval of the effect), `evidence` and, if it was asked
        of the learner, `stability`. NaN stands for a number that is not known.

        With `all_pairs`, every ordered pair has a row, and the column `arc` marks the arcs. A
        rejected pair is "absent"; one that the data cannot decide is "unresolved".
        """
        from knockdag.results import frames

        return frames.all_pairs_frame(self) if all_pairs else frames.arc_frame(self)

    def to_dag(self, *, undirected: Literal["drop", "orient"] = "drop") -> Any:
        """The graph as a `causaldag.DAG`, on all of `nodes`.

        A DAG holds neither loops nor undirected pairs. The weakest arcs of each loop and the
        undirected pairs are left out, with a `DroppedArcsWarning` that names them. With
        `undirected="orient"`, undirected pairs are kept, in arbitrary directions that close no
        loop and, where that is possible, make no new collider.
        """
        from knockdag.results.acyclic import acyclic_arcs
        from knockdag.support.causaldag import make_dag

        kept = acyclic_arcs(self.arc_table, self.nodes, undirected)
        return make_dag(self.nodes, self._labelled(kept))

    def to_nx(self) -> nx.DiGraph:
        """The whole graph, with the columns of `to_frame` as attributes of its edges."""
        import networkx as nx

        graph: nx.DiGraph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        rows = self.to_frame().to_dict("records")
        for row in rows:  # As text, so that networkx's own writers take every attribute.
            row["held"] = "+".join(sorted(map(str, row["held"])))
        graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in rows)
        return graph

    def to_amat(self, *, sparse: bool = False) -> Any:
        """The adjacency matrix in the order of `nodes`: 1 at [i, j] for an arc from i to j.

        It is a numpy array, or with `sparse` a `scipy.sparse.csr_array`.
        """
        from scipy.sparse import csr_array

        arcs, nnodes = self.arc_table, len(self.nodes)
        ones = np.ones(len(arcs), dtype=int)
        matrix = csr_array((ones, (arcs.source, arcs.target)), shape=(nnodes, nnodes))
        if sparse:
            return matrix
        require_memory(8 * nnodes**2, f"a matrix of {nnodes:,} nodes", "pass sparse=True")
        return matrix.toarray()

    def _labelled(self, table: PairTable) -> list[Arc]:
        ends = zip(table.source.tolist(), table.target.tolist(), strict=True)
        return [(self.nodes[source], self.nodes[target]) for source, target in ends]
