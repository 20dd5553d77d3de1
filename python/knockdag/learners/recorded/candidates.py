"""Sets of possible arcs, laid out as the core reads them."""

from __future__ import annotations

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

MOST_CANDIDATES = 256  # For one target: the core's limit.

# The offsets and entries of compressed rows.
Lists: TypeAlias = tuple[np.ndarray, np.ndarray]


def as_lists(owners: np.ndarray, members: np.ndarray, count: int) -> Lists:
    """For each of `count` owners, its members in the order given."""
    offsets = np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
    return offsets, members[np.argsort(owners, kind="stable")].astype(np.int32)


class Candidates:
    """Distinct arcs into the measured nodes, sorted by target and then by the source's `rank`.

    Each target has a square block in a flat array, over itself and then its sources. Ties in the
    core go to the first source, so a rank that the data decide keeps column order out of results.
    """

    def __init__(
        self, source: np.ndarray, target: np.ndarray, rank: np.ndarray, nmeasured: int
    ) -> None:
        self.rank, self.nmeasured = rank, nmeasured
        self._keys, first = np.unique(self._key(source, target), return_index=True)
        self.source, self.target = source[first].astype(np.intp), target[first].astype(np.intp)
        self.lists = as_lists(self.target, self.source, nmeasured)

    @classmethod
    def of(cls, arcs: np.ndarray, rank: np.ndarray, nmeasured: int) -> Candidates:
        """From rows of (source, target)."""
        return cls(arcs[:, 0], arcs[:, 1], rank, nmeasured)

    def _key(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return target.astype(np.int64) * len(self.rank) + self.rank[source]

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, chosen: np.ndarray) -> Candidates:
        return Candidates(self.source[chosen], self.target[chosen], self.rank, self.nmeasured)

    def plus(self, source: np.ndarray, target: np.ndarray) -> Candidates:
        ends = np.append(self.source, source), np.append(self.target, target)
        return Candidates(*ends, self.rank, self.nmeasured)

    def find(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The place of each arc, or -1."""
        keys = self._key(source, target)
        places = np.searchsorted(self._keys, keys)
        return np.where(np.append(self._keys, -1)[places] == keys, places, -1)

    def among(self, arcs: np.ndarray) -> np.ndarray:
        """Which candidates are rows of an array of (source, target)."""
        mask = np.zeros(len(self) + 1, dtype=bool)
        mask[self.find(*arcs.T)] = True
        return mask[:-1]

    def carried(self, values: np.ndarray, other: Candidates, fill: float = 0) -> np.ndarray:
        """One value for each of `other`, laid out for these candidates."""
        return np.append(values, np.array(fill, values.dtype))[other.find(self.source, self.target)]

    @property
    def ends(self) -> np.ndarray:
        """The arcs as rows of (source, target)."""
        return np.column_stack([self.source, self.target])

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Sources × targets, over all the nodes; by default 1 for each arc."""
        values = np.ones(len(self)) if values is None else values
        return sparse.csr_array((values, (self.source, self.target)), (len(self.rank),) * 2)

    def entries(self, matrix: sparse.csr_array) -> np.ndarray:
        """Each candidate's entry in a sparse matrix of sources × targets."""
        return matrix.tocsr()[self.source, self.target] if len(self) else np.zeros(0)

    def loops(self) -> np.ndarray:
        """A label for each node, which nodes on a common loop share."""
        return csgraph.connected_components(self.matrix(), connection="strong")[1]

    @cached_property
    def sides(self) -> np.ndarray:
        return np.diff(self.lists[0]) + 1

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.sides**2))

    @property
    def slots(self) -> np.ndarray:
        """Each arc's row in its target's block."""
        return np.arange(len(self)) - self.lists[0][self.target] + 1

    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The target, row and column of each entry of the blocks."""
        target = np.repeat(np.arange(self.nmeasured), self.sides**2)
        return target, *np.divmod(np.arange(len(target)) - self.starts[target], self.sides[target])

    def per_row(self, of_targets: np.ndarray, of_arcs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A value for each row of each block, and where each block's values begin."""
        offsets = self.lists[0][:-1]
        return np.insert(of_arcs, offsets, of_targets), offsets + np.arange(self.nmeasured)

    def blocks_of(self, matrix: np.ndarray) -> np.ndarray:
        """The blocks of a matrix over all the nodes."""
        target, row, column = self.cells()
        members, first = self.per_row(np.arange(self.nmeasured), self.source)
        return matrix[members[first[target] + row], members[first[target] + column]]

    def blocks_from(self, blocks: np.ndarray, other: Candidates) -> np.ndarray:
        """The blocks of `other`, cut down to these candidates; 0 for a source that it lacks."""
        target, row, column = self.cells()
        slots, first = self.per_row(np.zeros(self.nmeasured), self.carried(other.slots, other, -1))
        row, column = slots[first[target] + row], slots[first[target] + column]
        places = other.starts[target] + row * other.sides[target] + column
        return np.append(blocks, 0.0)[np.where((row < 0) | (column < 0), -1, places)]


def strongest(target: np.ndarray, strength: np.ndarray, most: int | np.ndarray) -> np.ndarray:
    """The places of the `most` strongest entries of each target."""
    order = np.lexsort((-strength, target))
    sorted_targets = target[order]
    standing = np.arange(len(order)) - np.searchsorted(sorted_targets, sorted_targets)
    return order[standing < (most[sorted_targets] if isinstance(most, np.ndarray) else most)]
