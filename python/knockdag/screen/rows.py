"""The rows behind a screen, visited a chunk at a time wherever they live."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

T = TypeVar("T")

CHUNK_VALUES = 1 << 23


class Chunk(NamedTuple):
    """Some rows as a C-ordered float64 matrix, not to be written to, and the group of each."""

    values: np.ndarray
    groups: np.ndarray


class Rows(Protocol):
    """Rows that can be visited again: in memory, on disk or on a cluster."""

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each chunk and merge the summaries, in the order of the rows.

        Both functions may run in other processes, and `merge` may change its first argument.
        """


@dataclass(frozen=True, eq=False)
class ArrayRows:
    """A dense or CSR matrix in memory. Rows whose group is negative are left out."""

    values: Any
    groups: np.ndarray

    def chunks(self) -> Iterator[Chunk]:
        step = max(CHUNK_VALUES // max(self.values.shape[1], 1), 1)
        for start in range(0, max(len(self.groups), 1), step):
            values, groups = self.values[start : start + step], self.groups[start : start + step]
            if (groups < 0).any():
                values, groups = values[groups >= 0], groups[groups >= 0]
            if hasattr(values, "toarray"):
                values = values.astype(np.float64).toarray()
            yield Chunk(np.ascontiguousarray(values, dtype=np.float64), groups)

    def reduce(self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        return functools.reduce(merge, map(summarise, self.chunks()))
