"""Data frames, of pandas and of Dask."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from knockdag.readers.tables.cluster import is_dask, read_once
from knockdag.readers.tables.table import (
    HEAD_ROWS,
    INDEX,
    Contents,
    Table,
    positions_of,
    told_apart,
)
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.numbers import MISSING, holds_numbers


class FrameTable(Table):
    """A data frame. The named levels of its index can annotate rows, as its columns can."""

    def __init__(self, frame: Any, name: str) -> None:
        columns, repeated = told_apart(frame.columns)
        if repeated:
            frame = frame.set_axis(columns, axis=1)
        self._frame = frame
        head = _first_rows(frame) if is_dask(frame) else frame.head(HEAD_ROWS)
        usable = np.array(
            [
                dtype.kind in "iuf" or _mostly_numbers(head.iloc[:, position])
                for position, dtype in enumerate(head.dtypes)
            ],
            dtype=bool,
        )
        levels = [level for level in head.index.names if level not in [None, *columns]]
        numbers = head.iloc[:, usable]
        if any(dtype.kind not in "iuf" for dtype in set(numbers.dtypes)):
            numbers = numbers.apply(pd.to_numeric, errors="coerce")
        values = numbers.to_numpy(float, na_value=np.nan)
        super().__init__(name, columns, head.columns[~usable], levels, values)
        self.index, self.repeated = self.index or INDEX, repeated

    def load(self, variables: Sequence[Node], annotations: Sequence[Node]) -> Contents:
        columns = positions_of(variables, self.columns)
        split = functools.partial(_split, columns, annotations, self.name)
        if is_dask(self._frame):
            blocks, parts = read_once(self._frame, split)
            labels = pd.concat(parts)
        else:
            values, labels = split(self._frame)
            blocks = [values]
        found = {name: labels[place] for place, name in enumerate(annotations)}
        return Contents(blocks, len(labels), found)


def _first_rows(frame: Any) -> pd.DataFrame:
    return frame.partitions[0].map_partitions(pd.DataFrame.head, HEAD_ROWS).compute()


def _split(
    columns: slice | list[int], names: Sequence[Node], table: str, frame: pd.DataFrame
) -> tuple[Any, pd.DataFrame]:
    """The numbers, and the annotations under their places in `names`."""

    def cells(name: Node) -> Any:
        if name == INDEX:
            return frame.index.to_flat_index()
        return frame[name] if name in frame.columns else frame.index.get_level_values(name)

    labels = {place: cells(name).array for place, name in enumerate(names)}
    return numbers_of(frame, columns, table), pd.DataFrame(labels, range(len(frame)), copy=False)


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
