"""Whether the values are raw counts, with a depth that multiplies each whole row."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from knockdag.readers.streams import Stream, StreamedRows, map_blocks
from knockdag.readers.tables import Table
from knockdag.readers.tables.matrix import dense
from knockdag.readers.tables.table import HEAD_ROWS, positions_of
from knockdag.screen import Chunk
from knockdag.support.labels import Node

# Among fewer variables, a total is no measure of depth: each of them moves it.
_LEAST_VARIABLES = 50
_LEAST_TOTAL = 20  # A rarer variable says too little about what it varies with.
_LEAST_SPREAD = 0.15  # The depth's standard deviation over its mean.
_GREATEST_SHARE = 0.005


def may_matter(table: Table, measured: Sequence[Node]) -> bool:
    """What can be told before the rows are loaded."""
    if len(measured) < _LEAST_VARIABLES or table.head is None:
        return len(measured) >= _LEAST_VARIABLES
    own = set(table.numeric)
    shared = [node for node in measured if node in own]
    return _are_counts(table.head[:, positions_of(shared, table.numeric)])


def weights_if_uneven(controls: Sequence[Stream]) -> np.ndarray | None:
    """Each variable's weight in a row's depth, or None if the controls do not differ in depth.

    Only the controls are asked, since in other rows it might be an intervention's effect.
    Under a depth, a variable's covariance with the rest of its row, over the product of their
    means, is the same for every variable. A sparse causal graph gives no such constant.
    """
    if not controls or not next(map_blocks(_begins_with_counts, controls[0].blocks)):
        return None
    totals, products = StreamedRows(controls, progress=False).reduce(_tally, operator.add)
    common = totals >= _LEAST_TOTAL
    if 2 * common.sum() < _LEAST_VARIABLES:
        return None
    nrows = sum(np.count_nonzero(stream.groups >= 0) for stream in controls)
    shared = nrows * products[common] / (totals[common] * (totals.sum() - totals[common])) - 1
    low, high = np.quantile(shared, [0.25, 0.75])
    if not low > max(_LEAST_SPREAD**2, high / 3):
        return None
    # In a plain total, knocking out an abundant gene would seem to raise all the others.
    most = max(np.quantile(totals, 0.75), _GREATEST_SHARE * totals.sum())
    return most / np.maximum(totals, most)


def _are_counts(values: np.ndarray) -> bool:
    """Missing values are allowed, and no comparison holds for them."""
    return not ((values < 0) | (np.floor(values) < values) | (values > 2.0**53)).any()


def _begins_with_counts(block: Any) -> bool:
    return _are_counts(dense(block[:HEAD_ROWS]).astype(np.float64))


def _tally(chunk: Chunk) -> np.ndarray:
    """Each variable's total, and its product with the rest of its row; NaN if not of counts."""
    if not _are_counts(chunk.values):
        return np.full((2, chunk.values.shape[1]), np.nan)
    values = np.nan_to_num(chunk.values)
    own = np.einsum("ij,ij->j", values, values)
    return np.array([values.sum(axis=0), values.sum(axis=1) @ values - own])
