"""Sets of possible arcs, laid out as the core reads them."""

from __future__ import annotations

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

MOST_CANDIDATES = 256  # For one target: the core's limit.

# The offsets and entries of compressed rows.
Lists: TypeAlias = tuple[np.ndarray, np.ndarray]


def as_lists(owners: np.ndarray, members: np.ndarray, count: int) -> Lists:
    """For each of `count` owners, its members in the order given."""
    offsets = np.append(0, np.cumsum(np.bincount(owners, minlength=count)))
    return offsets, members[np.argsort(owners, kind="stable")].astype(np.int32)


class Candidates:
    """Distinct arcs, sorted by target and then by the source's `rank`.

    Each target has a square block in a flat array, over itself and then its sources. Ties in the
    core go to the first source, so a rank that the data decide keeps column order out of results.
    """

    def __init__(self, source: np.ndarray, target: np.ndarray, rank: np.ndarray) -> None:
        self.rank = rank
        self._keys, first = np.unique(self._key(source, target), return_index=True)
        self.source, self.target = source[first].astype(np.intp), target[first].astype(np.intp)
        self.lists = as_lists(self.target, self.source, len(rank))

    @classmethod
    def of(cls, arcs: np.ndarray, rank: np.ndarray) -> Candidates:
        """From rows of (source, target)."""
        return cls(arcs[:, 0], arcs[:, 1], rank)

    def _key(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return target.astype(np.int64) * len(self.rank) + self.rank[source]

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, chosen: np.ndarray) -> Candidates:
        return Candidates(self.source[chosen], self.target[chosen], self.rank)

    def plus(self, source: np.ndarray, target: np.ndarray) -> Candidates:
        ends = np.append(self.source, source), np.append(self.target, target)
        return Candidates(*ends, self.rank)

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

    @property
    def ends(self) -> np.ndarray:
        """The arcs as rows of (source, target)."""
        return np.column_stack([self.source, self.target])

    def matrix(self, values: np.ndarray | None = None) -> sparse.csr_array:
        """Sources × targets, over all the nodes; by default 1 for each arc."""
        values = np.ones(len(self)) if values is None else values
        return sparse.csr_array((values, (self.source, self.target)), (len(self.rank),) * 2)

    @cached_property
    def sides(self) -> np.ndarray:
        return np.diff(self.lists[0]) + 1

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.sides**2))

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes of the row and of the column of each entry of the blocks."""
        targets, offsets = np.arange(len(self.sides)), self.lists[0][:-1]
        nodes = np.insert(self.source, offsets, targets)  # One for each row of each block.
        widths, first = self.sides.repeat(self.sides), (offsets + targets).repeat(self.sides)
        places = (first + widths - widths.cumsum()).repeat(widths)
        places += np.arange(len(places))
        return nodes.repeat(widths), nodes[places]


def strongest(target: np.ndarray, strength: np.ndarray, most: int) -> np.ndarray:
    """The places of the `most` strongest entries of each target."""
    order = np.lexsort((-strength, target))
    sorted_targets = target[order]
    standing = np.arange(len(order)) - np.searchsorted(sorted_targets, sorted_targets)
    return order[standing < most]
