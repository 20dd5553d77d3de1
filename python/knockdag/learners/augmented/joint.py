"""The nodes and their intervention indicators as one correlation matrix."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockdag.learners.table import dense_numbers, read_table
from knockdag.support.checks import InputError, whole_number
from knockdag.support.labels import Node, NodeIndex, listed
from knockdag.support.resources import require_memory
from knockdag.systems.parameters import real_array

_SPARE_ROWS = 10
_ROWS_PER_STRIP = 256


def indicator(node: Node) -> str:
    """The label of a node's intervention variable."""
    return f"I_{node}"


@dataclass(frozen=True, eq=False)
class Joint:
    """Variable j is node j, and variable `len(nodes) + m` the indicator of node `targets[m]`."""

    nodes: tuple[Node, ...]
    targets: np.ndarray
    correlation: np.ndarray
    sd: np.ndarray
    nsamples: float  # Infinite for a population.
    columns: np.ndarray | None = None  # The standardised data, one row for each variable.
    untouched: np.ndarray | None = None  # For each indicator, the rows in which it is 0.

    def indicator_of(self, node: int) -> np.ndarray:
        """The variable that is the node's indicator; empty if it has none."""
        return len(self.nodes) + np.flatnonzero(self.targets == node)

    def name(self, variable: int) -> str:
        if variable < len(self.nodes):
            return repr(self.nodes[variable])
        return f"the indicator of {self.nodes[self.targets[variable - len(self.nodes)]]!r}"


def joint_of_rows(data: Any, indicators: Any, nodes: Iterable[Node] | None) -> Joint:
    if hasattr(data, "iloc") and hasattr(data, "columns") and nodes is not None:
        known = NodeIndex(data.columns)
        data, nodes = data.iloc[:, [known[node] for node in nodes]], None
    values, index = read_table(data, nodes)
    nrows, nnodes = values.shape
    if hasattr(data, "iloc") and hasattr(indicators, "iloc"):
        _require_same_order(data.index, indicators.index)
    targets, flags = _indicator_columns(indicators, index, nrows)
    size = nnodes + len(targets)
    _require_rows(nrows, nnodes, len(targets))
    _require_room(size, nrows)
    columns = np.empty((size, nrows))
    for start in range(0, nrows, _ROWS_PER_STRIP):  # Strips keep the transposition in the cache.
        strip = slice(start, start + _ROWS_PER_STRIP)
        columns[:nnodes, strip], columns[nnodes:, strip] = values[strip].T, flags[strip].T
    joint = Joint(
        tuple(index),
        targets,
        np.empty((size, size)),
        np.empty(size),
        nrows,
        columns,
        columns[nnodes:] == 0,
    )
    for variable, column in enumerate(columns):
        spread = np.ptp(column)
        if not 0 < spread < np.inf:
            fault = (
                "is constant; leave it out"
                if spread == 0
                else "holds NaN or infinity; remove those rows"
            )
            raise InputError(f"{joint.name(variable)} {fault}, or use kd.learn")
        column -= column.mean()
        column *= 1 / spread  # So that the squares neither overflow nor vanish.
        sd = np.sqrt(column @ column / nrows)
        column *= 1 / sd
        joint.sd[variable] = sd * spread
    np.matmul(columns, columns.T, out=joint.correlation)
    np.divide(joint.correlation, nrows, out=joint.correlation)
    return joint


def joint_of_covariance(
    covariance: Any,
    targets: Iterable[Node] | None,
    nodes: Iterable[Node] | None,
    nsamples: int | None,
) -> Joint:
    matrix = real_array("covariance", covariance)
    if targets is None and nodes is None and hasattr(covariance, "columns"):
        targets = _labelled_targets(list(covariance.columns))
    size, targets = len(matrix) if matrix.ndim else 0, None if targets is None else list(targets)
    nnodes = size // 2 if targets is None else size - len(targets)
    if nodes is None:
        nodes = list(getattr(covariance, "columns", range(size)))[: max(nnodes, 0)]
    index = NodeIndex.of_columns(nodes)
    positions = np.array(
        [index[node] for node in NodeIndex(index if targets is None else targets)], int
    )
    if not index or matrix.shape != (len(index) + len(positions),) * 2:
        raise InputError(
            f"covariance has shape {matrix.shape}; give a square matrix of the nodes and then of "
            "their indicators, with targets=[...] if only some nodes have one"
        )
    if nsamples is not None:
        _require_rows(whole_number("nsamples", nsamples, 1), len(index), len(positions))
    _require_room(size, 0)
    if not np.isfinite(matrix).all() or (matrix.diagonal() <= 0).any():
        raise InputError("covariance holds NaN, infinity or a variance of 0; give a valid one")
    sd = np.sqrt(matrix.diagonal())
    correlation = matrix / sd / sd[:, None]
    if abs(correlation - correlation.T).max() > 1e-6:
        raise InputError("covariance is not symmetric; give a covariance matrix")
    return Joint(tuple(index), positions, correlation, sd, nsamples or np.inf)


def _labelled_targets(labels: list[Node]) -> list[Node] | None:
    """The targets, if the last labels are those of indicators of the others."""
    target_of: dict[Node, Node] = {indicator(label): label for label in labels}
    last = list(itertools.takewhile(target_of.__contains__, reversed(labels)))
    return [target_of[label] for label in reversed(last)] or None


def _indicator_columns(
    indicators: Any, index: NodeIndex, nrows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that were intervened on in some row, and a column for each of them."""
    targets = np.arange(len(index))
    if hasattr(indicators, "columns"):
        targets = np.array([index[node] for node in NodeIndex(indicators.columns)], int)
    elif _holds_sets(indicators):
        indicators = _flags_of_sets(list(indicators), index)
    flags = dense_numbers("indicators", indicators)
    if flags.shape != (nrows, len(targets)):
        raise InputError(
            f"indicators has shape {flags.shape}; give shape {(nrows, len(targets))}, a DataFrame "
            "with a column for each target, or a set of targets for each row"
        )
    used = flags.any(axis=0)
    if not used.any():
        raise InputError("no row has an intervention; for observations alone use kd.order_pc")
    return (targets, flags) if used.all() else (targets[used], flags[:, used])


def _holds_sets(rows: Any) -> bool:
    if not isinstance(rows, Collection) or getattr(rows, "ndim", 1) != 1:
        return False
    return isinstance(next(iter(rows), None), Set)


def _require_same_order(rows: Any, others: Any) -> None:
    """Rows are matched by position, which must not go against the labels of two frames."""
    if not rows.equals(others) and set(rows) == set(others):
        raise InputError(
            "data and indicators label the same rows in different orders; give "
            "indicators.loc[data.index], or indicators.to_numpy() to match them by position"
        )


def _flags_of_sets(sets: Sequence[Set[Node]], index: NodeIndex) -> np.ndarray:
    if odd := [row for row, targets in enumerate(sets) if not isinstance(targets, Set)]:
        raise InputError(f"indicators has no set in row {listed(odd)}; give set() for a control")
    flags = np.zeros((len(sets), len(index)), bool)
    rows = np.arange(len(sets)).repeat([len(targets) for targets in sets])
    flags[rows, [index[node] for targets in sets for node in targets]] = True
    return flags


def _require_rows(nrows: int, nnodes: int, nindicators: int) -> None:
    if nrows < (least := nnodes + nindicators + _SPARE_ROWS):
        raise InputError(
            f"there are too few rows: {nrows:,}, where {nnodes:,} nodes and {nindicators:,} "
            f"indicators need at least {least:,}; add rows, or use kd.learn"
        )


def _require_room(size: int, nrows: int) -> None:
    job = f"the joint covariance of {size:,} nodes and indicators"
    require_memory(9 * size * nrows + 32 * size**2, job, "use fewer nodes, or kd.learn")
