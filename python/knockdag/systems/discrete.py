"""A network of discrete nodes, given by probability tables."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from knockdag import _core
from knockdag.graphs import IndexedGraph
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Arc, Node, NodeIndex, listed
from knockdag.systems.parameters import real_array
from knockdag.systems.system import (
    Do,
    Level,
    Seed,
    System,
    checked_levels,
    is_text,
    seed_word,
    settings_of,
)

_ROUNDING = 0.02  # Published tables have as few as two digits.


class DiscreteModel(System):
    """A DAG in which each node takes one of a few levels, with chances that its parents decide.

    Parameters
    ----------
    levels : dict
        Each node's levels, which are numbers or text, in the order of the columns.
    parents : dict
        Each node's parents; a node without any may be left out.
    tables : dict
        Each node's probabilities: an axis for each parent in that order, and last its own.

    Raises
    ------
    InputError
        For a cycle, a table of the wrong shape, or chances that do not add up to 1.

    Examples
    --------
    A row holds a level that is a number as it is, and one that is text as its place:

    >>> levels = {"rain": ["no", "yes"], "mm": [0, 5]}
    >>> model = DiscreteModel(levels, {"mm": ["rain"]}, {"rain": [0.7, 0.3], "mm": np.eye(2)})
    >>> model.sample(1, {"rain": "yes"})
    array([[1., 5.]])
    """

    repeats_exactly = True

    def __init__(
        self,
        levels: Mapping[Node, Sequence[Level]],
        parents: Mapping[Node, Sequence[Node]],
        tables: Mapping[Node, Any],
    ) -> None:
        if not all(isinstance(each, Mapping) for each in (levels, parents, tables)):
            raise InputError("levels, parents and tables must be dicts; give each by node")
        super().__init__(NodeIndex(levels))
        self.levels = {node: checked_levels(node, levels[node]) for node in self.nodes}
        arcs = [(parent, node) for node, some in parents.items() for parent in some]
        ends, size = self.index.arcs(arcs, "parents"), len(self.nodes)
        self.arcs: frozenset[Arc] = frozenset((self.nodes[a], self.nodes[b]) for a, b in ends)
        self.adjacency = sparse.csr_array((np.ones(len(ends)), tuple(ends.T)), (size, size))
        self._order = IndexedGraph(self.nodes, *ends.T).topological_order()
        self._ends = ends[:, 1], ends[:, 0]
        self._sizes = np.array([len(some) for some in self.levels.values()], dtype=np.int32)
        self.parents = {node: tuple(parents.get(node, ())) for node in self.nodes}
        self.tables = {node: self._checked(node, tables) for node in self.nodes}
        sums = [table.cumsum(axis=-1) for table in self.tables.values()]
        self._cumulative = np.concatenate([(each / each[..., -1:]).ravel() for each in sums])
        self._numbers = {
            self.index[node]: np.array(some, dtype=float)
            for node, some in self.levels.items()
            if not is_text(some) and some != tuple(range(len(some)))
        }

    def _checked(self, node: Node, tables: Mapping[Node, Any]) -> np.ndarray:
        parents = self.parents[node]
        if node not in tables:
            raise InputError(f"{node!r} has no table of probabilities; give one for each node")
        table = real_array(f"the table of {node!r}", tables[node])
        shape = tuple(len(self.levels[other]) for other in (*parents, node))
        if table.shape != shape:
            raise InputError(
                f"the table of {node!r} has shape {table.shape}; give shape {shape}, with an axis "
                "for each parent and last the node's own"
            )
        wrong = ~(abs(table.sum(axis=-1) - 1) <= _ROUNDING) | (table < 0).any(axis=-1)
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            given = {other: self.levels[other][k] for other, k in zip(parents, at, strict=True)}
            raise InputError(
                f"the probabilities of {node!r}{f' given {given}' if given else ''} are "
                f"{listed(table[at].tolist())}; give numbers from 0 to 1 that add up to 1"
            )
        return table

    def sample(self, nsamples: int, do: Do | None = None, *, seed: Seed = None) -> np.ndarray:
        """`nsamples` rows, with each node in `do` set to one of its levels."""
        nsamples, fixed = whole_number("nsamples", nsamples, 1), np.full(len(self.nodes), -1)
        for node, level in settings_of(do).items():
            place = self.index[node]
            if not isinstance(level, Hashable) or level not in self.levels[node]:
                raise InputError(
                    f"{node!r} cannot be set to {level!r}; give one of {listed(self.levels[node])}"
                )
            fixed[place] = self.levels[node].index(level)
        tables = self._order, self._sizes, self._ends, self._cumulative
        codes = _core.sample_tables(*tables, fixed, nsamples, seed_word(seed))
        rows = codes.T.astype(np.float64, order="C")
        for place, numbers in self._numbers.items():
            rows[:, place] = numbers[codes[place]]
        return rows

    def __repr__(self) -> str:
        return f"<DiscreteModel: {len(self.nodes):,} nodes, {len(self.arcs):,} arcs>"
