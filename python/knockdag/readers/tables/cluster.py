"""Dask arrays and data frames, whose rows stay on their cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from knockdag.readers.tables.table import select_columns


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "to_delayed")


@dataclass(frozen=True, eq=False)
class Partitions:
    """Delayed matrices, and the number of rows in each."""

    delayed: list[Any]
    lengths: list[int]

    @classmethod
    def of_array(cls, array: Any, columns: slice | list[int]) -> Partitions:
        import dask

        if array.shape[0] != array.shape[0]:
            array = array.copy().compute_chunk_sizes()
        if len(array.chunks[1]) > 1:
            array = array.rechunk({0: "auto", 1: -1})
        select = dask.delayed(select_columns)
        parts = [select(part, columns) for part in array.to_delayed().ravel()]
        return cls(parts, list(array.chunks[0]))

    def __iter__(self) -> Iterator[Any]:
        return (part.compute() for part in self.delayed)
