"""A graph as arrays of positions: the form in which the core and the learners see it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from knockdag import _core
from knockdag.support import resources
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, plain

_HARMLESS_BYTES = 1 << 28
_CYCLE_NODES_SHOWN = 12


class Rows(NamedTuple):
    """Arcs as compressed rows: node i has the children `target[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    target: np.ndarray

    def source(self) -> np.ndarray:
        sizes = self.offsets[1:] - self.offsets[:-1]
        return np.arange(len(sizes), dtype=np.int32).repeat(sizes)


class IndexedGraph(NamedTuple):
    """Node labels, and the positions among them of the two ends of each arc."""

    nodes: Sequence[Node]
    source: np.ndarray
    target: np.ndarray

    def _digraph(self) -> _core.Digraph:
        return _core.Digraph(len(self.nodes), self.source, self.target)

    @contextmanager
    def acyclic(self, *, reverse: bool = False) -> Iterator[_core.Digraph]:
        """The core's copy of the graph. If its methods meet a cycle, an InputError names it."""
        ends = (self.target, self.source) if reverse else (self.source, self.target)
        try:
            yield _core.Digraph(len(self.nodes), *ends)
        except _core.CycleError:
            cycle = self._digraph().find_cycle()
            names = [repr(plain(self.nodes[node])) for node in cycle[:_CYCLE_NODES_SHOWN]]
            if len(cycle) > len(names):
                names.append(f"({len(cycle) - len(names):,} more)")
            raise InputError(
                f"the graph has the cycle {' -> '.join([*names, names[0]])}; "
                "remove one of these arcs, since a DAG is needed"
            ) from None

    def topological_order(self) -> np.ndarray:
        """Positions, each before those of its children. A cycle is refused by name."""
        with self.acyclic() as dag:
            return dag.topological_order()

    def strong_components(self) -> np.ndarray:
        """Each node's strongly connected component. No arc leads to a lower number."""
        return self._digraph().strong_components()

    def closure(
        self, k: int = 1, *, bytes_per_arc: float = 8, threads: int = 1, reverse: bool = False
    ) -> Rows:
        """The k-robust closure, in sorted rows; for k = 1, the descendants of each node.

        It is refused if it will not fit at `bytes_per_arc`. With `reverse`, the rows are columns.
        """
        nnodes = len(self.nodes)
        job = "the transitive closure" if k == 1 else f"the {k}-robust closure"
        k = min(k, nnodes + 1)
        most_arcs = nnodes**2 / 2
        safe_bytes_per_arc = bytes_per_arc + 16  # With wide indices and the core's own copy.
        harmless = _HARMLESS_BYTES / safe_bytes_per_arc
        if most_arcs > harmless:
            harmless = resources.available_memory() / safe_bytes_per_arc
        with self.acyclic(reverse=reverse) as dag:
            if most_arcs > harmless:
                narcs = dag.robust_closure_size(k, harmless, threads)
                wide_indices = 8 if narcs > np.iinfo(np.int32).max else 0
                resources.require_memory(
                    narcs * (bytes_per_arc + wide_indices) + min(8 * narcs, nnodes**2 / 8),
                    f"{job} of {nnodes:,} nodes has about {narcs:,.0f} arcs, and",
                    "take a part of the graph, or give it as a sparse matrix, the smallest form",
                )
            return Rows(*dag.robust_closure(k, threads))
