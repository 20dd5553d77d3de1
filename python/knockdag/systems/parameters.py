"""Checks of the numbers that make up a linear model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex, listed


def real_array(name: str, values: Any) -> Any:
    try:
        array = values if sparse.issparse(values) else np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} is not an array of real numbers; give numbers only") from error


def _is_numbered(labels: Any) -> bool:
    """Whether these are the labels that pandas gives where there are none."""
    return list(labels) == list(range(len(labels)))


def weight_matrix(weights: Any, nodes: Iterable[Node] | None) -> tuple[NodeIndex, sparse.csr_array]:
    """The labels, and a read-only sparse copy of the weights that stores no zeros."""
    if hasattr(weights, "columns"):
        nodes = list(weights.columns if nodes is None else nodes)
        odd = set(weights.index) ^ set(weights.columns)
        if odd and not (_is_numbered(weights.index) or _is_numbered(weights.columns)):
            raise InputError(
                f"weights has {listed(sorted(odd, key=str))} among its rows or its columns but "
                "not both; label both with the nodes"
            )
        if set(weights.index) == set(weights.columns) == set(NodeIndex(nodes)):
            weights = weights.loc[nodes, nodes]
    matrix = real_array("weights", weights)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"weights has shape {matrix.shape}; give a square matrix in which weights[i, j] is "
            "the weight of the arc i -> j"
        )
    index = NodeIndex.of_columns(nodes, matrix.shape[0])
    if len(index) != matrix.shape[0]:
        raise InputError(
            f"nodes has {len(index)} labels and weights has {matrix.shape[0]} rows; "
            "give one label for each row"
        )
    matrix = sparse.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (finite := np.isfinite(matrix.data)).all():
        at, labels, entries = finite.argmin(), list(index), matrix.tocoo()
        raise InputError(
            f"the weight of {labels[entries.row[at]]!r} -> {labels[entries.col[at]]!r} is "
            f"{entries.data[at]}; give a finite number, or 0 for no arc"
        )
    # Several of scipy's solvers take no wider indices.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    matrix.data.flags.writeable = False
    return index, matrix


def per_node(name: str, values: Any, index: NodeIndex, least: float = -np.inf) -> np.ndarray:
    """A read-only number for each node, from one number, a sequence or a mapping by label."""
    if isinstance(values, Mapping) or (
        hasattr(values, "keys")
        and (set(values.keys()) == set(index) or not _is_numbered(values.keys()))
    ):
        by_position = {index[node]: value for node, value in values.items()}
        if missing := [node for node, position in index.items() if position not in by_position]:
            raise InputError(f"{name} lacks {listed(missing)}; give a number for every node")
        values = [by_position[position] for position in range(len(index))]
    array = real_array(name, values)
    if array.shape not in ((), (len(index),)):
        raise InputError(
            f"{name} has shape {array.shape}; give one number, or one for each of the "
            f"{len(index)} nodes"
        )
    array = np.full(len(index), array)
    if not (valid := np.isfinite(array) & (array >= least)).all():
        bound = "" if least == -np.inf else f", at least {least:g}"
        raise InputError(
            f"{name} is {array[valid.argmin()]} for {list(index)[valid.argmin()]!r}; "
            f"give a finite number{bound}"
        )
    array.flags.writeable = False
    return array
