"""Data frames, of pandas and of Dask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from knockdag.readers.tables.cluster import Partitions, is_dask
from knockdag.readers.tables.numbers import MISSING, holds_numbers
from knockdag.readers.tables.table import (
    HEAD_ROWS,
    Contents,
    Table,
    positions_of,
    refuse_duplicates,
)
from knockdag.support.checks import InputError
from knockdag.support.labels import Node


class FrameTable(Table):
    """A data frame. The named levels of its index can annotate rows, as its columns can."""

    def __init__(self, frame: Any, name: str) -> None:
        refuse_duplicates(name, frame.columns)
        self._frame = frame
        head = frame.head(HEAD_ROWS) if not is_dask(frame) else _first_rows(frame)
        usable = [
            dtype.kind in "biuf" or _mostly_numbers(head.iloc[:, position])
            for position, dtype in enumerate(head.dtypes)
        ]
        levels = [level for level in head.index.names if level not in [None, *head.columns]]
        numbers = head.iloc[:, np.flatnonzero(usable)]
        if any(dtype.kind not in "biuf" for dtype in set(numbers.dtypes)):
            numbers = numbers.apply(pd.to_numeric, errors="coerce")
        others = [*head.columns[~np.array(usable, dtype=bool)], *levels]
        super().__init__(name, numbers.columns, others, numbers.to_numpy(float, na_value=np.nan))
        self.row_index = None if is_dask(frame) else frame.index
        flags = [column for column, dtype in head.dtypes.items() if dtype.kind == "b"]
        if len(flags) < len(self.numeric):
            self.set_aside = dict.fromkeys(flags, "true or false")

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        columns = positions_of(variables, list(self._frame.columns))
        if not is_dask(self._frame):
            values = numbers_of(self._frame, columns, self.name)
            return Contents([values], len(self._frame), _annotations(self._frame, annotations))
        import dask

        parts = self._frame.to_delayed()
        labels = dask.compute(*(dask.delayed(_labels)(part, annotations) for part in parts))
        delayed = [dask.delayed(numbers_of)(part, columns, self.name) for part in parts]
        whole = pd.concat(labels, ignore_index=True)
        return Contents(
            Partitions(delayed, list(map(len, labels))), len(whole), dict(whole.items())
        )


def _first_rows(frame: Any) -> pd.DataFrame:
    return frame.partitions[0].map_partitions(pd.DataFrame.head, HEAD_ROWS).compute()


def _annotations(frame: Any, names: Sequence[Node]) -> dict[Node, Any]:
    return {
        name: frame[name] if name in frame.columns else frame.index.get_level_values(name)
        for name in names
    }


def _labels(frame: pd.DataFrame, names: Sequence[Node]) -> pd.DataFrame:
    columns = {name: column.array for name, column in _annotations(frame, names).items()}
    return pd.DataFrame(columns, index=range(len(frame)))


def _mostly_numbers(column: pd.Series) -> bool:
    """Whether a column of objects is numbers with a few mistakes, which must not go unnoticed."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return False
    cells = [text for cell in column.dropna() if (text := str(cell).strip()) not in MISSING]
    return bool(cells) and holds_numbers(cells)


def numbers_of(frame: Any, columns: slice | list[int], name: str) -> Any:
    chosen = frame.iloc[:, columns]
    dtypes = set(chosen.dtypes)
    if dtypes and all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in dtypes):
        return chosen.sparse.to_coo().tocsr()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return chosen.to_numpy()
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        chosen = chosen.apply(_parsed, name=name)
    return chosen.to_numpy(np.float64, na_value=np.nan)


def _parsed(column: pd.Series, name: str) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    for row, cell in column[numbers.isna() & column.notna()].items():
        if str(cell).strip() not in MISSING:
            raise InputError(
                f"{name}, row {row!r}, column {column.name!r}: {cell!r} is not a number; correct "
                "it, mark it as missing with NaN, or leave the column out with exclude="
            )
    return numbers
