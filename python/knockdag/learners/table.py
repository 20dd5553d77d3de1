"""A table of numbers with a column for each node, for the learners that take plain rows."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import require_memory
from knockdag.systems.parameters import real_array


def dense_numbers(name: str, table: Any) -> np.ndarray:
    """Any kind of table as an array, which is not copied if it is one of numbers already."""
    if hasattr(table, "select_dtypes"):
        table = table.infer_objects()
        if text := list(table.select_dtypes(exclude=["number", "bool"])):
            raise InputError(f"{name} has no numbers in {listed(text)}; leave out or convert these")
        return table.to_numpy(float, na_value=np.nan)
    if sparse.issparse(table):
        need = 8 * math.prod(table.shape)
        require_memory(need, f"a dense copy of {name}", "use fewer rows or nodes")
        return real_array(name, table).toarray()
    if np.ma.is_masked(table):
        raise InputError(f"{name} has masked values; remove those rows")
    if isinstance(table, np.ndarray) and table.dtype.kind in "biuf":
        return np.asarray(table)
    return real_array(name, table)


def read_table(data: Any, nodes: Iterable[Node] | None) -> tuple[np.ndarray, NodeIndex]:
    values = dense_numbers("data", data)
    if values.ndim != 2 or not values.shape[1]:
        raise InputError(f"data has shape {values.shape}; give a column for each node")
    if hasattr(data, "columns"):
        if nodes is not None:
            raise InputError("the table's columns already name the nodes; leave out nodes=")
        nodes = data.columns
    return values, column_labels(nodes, values.shape[1])


def column_labels(nodes: Iterable[Node] | None, ncolumns: int) -> NodeIndex:
    index = NodeIndex.of_columns(nodes, ncolumns)
    if len(index) != ncolumns:
        raise InputError(f"nodes has {len(index)} labels; data has {ncolumns} columns")
    return index
