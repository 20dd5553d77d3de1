"""Turn stored rows into the numbers that are analysed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockdag.readers.tables.matrix import dense
from knockdag.readers.tables.table import select_columns
from knockdag.support.checks import InputError
from knockdag.support.labels import Node

SCALED = ("library-size", "log-normalize")


def library_sizes(block: Any, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row's weighted total over the values that are not missing; -1 if one is negative."""
    if hasattr(block, "toarray"):
        values = np.nan_to_num(block.data, posinf=np.inf)
        values = values if weights is None else values * weights[block.indices]
        filled = np.flatnonzero(np.diff(block.indptr))
        totals = np.zeros(block.shape[0])
        totals[filled] = np.add.reduceat(values, block.indptr[filled], dtype=np.float64)
        totals[np.searchsorted(block.indptr, np.flatnonzero(values < 0), side="right") - 1] = -1
        return totals
    block = block if weights is None else block * weights
    return np.where((block < 0).any(axis=1), -1, np.nansum(block, axis=1, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Preparation:
    """Keeps some columns of a block, transforms them and makes them dense float64."""

    source: str
    nodes: Sequence[Node]
    columns: slice | list[int]
    transform: str | None = None
    library_size: float = 1.0
    weights: np.ndarray | None = None  # Of each column of a block, in a row's total.

    def __call__(self, block: Any) -> np.ndarray:
        if self.transform is None:
            return _dense_floats(select_columns(block, self.columns))
        sizes = library_sizes(block, self.weights) if self.transform in SCALED else None
        block = select_columns(block, self.columns)
        if hasattr(block, "toarray") and self.transform != "log":
            # Zeros stay zeros, so only the stored values need work.
            block = block.astype(np.float64)
            block.sum_duplicates()
            values = block.data
            if sizes is not None:
                values *= np.repeat(self.library_size / sizes, np.diff(block.indptr))
        else:
            block = values = np.array(dense(block), dtype=np.float64, order="C")
            if sizes is not None:
                values *= (self.library_size / sizes)[:, None]
        if self.transform != "library-size":
            is_log = self.transform == "log"
            if (values <= (0 if is_log else -1)).any():
                self._refuse_log(dense(block), 0 if is_log else -1)
            (np.log if is_log else np.log1p)(values, out=values)
        return _dense_floats(block)

    def _refuse_log(self, values: np.ndarray, bound: int) -> None:
        row, column = np.argwhere(values <= bound)[0]
        remedy = "use log1p as the transform=" if values[row, column] == 0 else "drop transform="
        raise InputError(
            f"{self.source}, column {self.nodes[column]!r}: cannot take the {self.transform} of "
            f"{values[row, column]:g}; {remedy}, or leave the column out with exclude="
        )


def _dense_floats(block: Any) -> np.ndarray:
    if hasattr(block, "toarray"):
        block = block.astype(np.float64, copy=False).toarray()
    return np.ascontiguousarray(block, dtype=np.float64)
