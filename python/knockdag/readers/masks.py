"""Targets that are given as flags: a mask, or a column of 0 and 1 for each node."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knockdag.readers.coding import Coded, coded, coded_mask
from knockdag.readers.labels import fold, text_of
from knockdag.readers.options import as_list
from knockdag.readers.tables import Table
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_FLAGS |= {"1.0": True, "1,0": True, "0.0": False, "0,0": False}


def refuse_repeated_indicators(table: Table) -> None:
    copies = [found[-1] for found in table.repeated.values() if found[-1] in table.numeric]
    if table.head is None or len(copies) < 2:
        return
    if np.isin(table.head[:, [table.numeric.index(name) for name in copies]], (0, 1)).all():
        raise InputError(
            f"{table.name} repeats its names above columns of 0 and 1, here called "
            f"{listed(copies, 2)}; if they mark the targets, give indicators= the form '*.1'"
        )


def indicator_columns(table: Table, indicators: Any) -> dict[Node, Node]:
    """The node that each indicator column stands for."""
    if isinstance(indicators, Mapping):
        return {table.column(name, "an indicator"): node for name, node in indicators.items()}
    found: dict[Node, Node] = {}
    for pattern in as_list(indicators):
        before, star, after = str(pattern).partition("*")
        if not star or not before + after:
            raise InputError(
                f"indicators= holds {pattern!r}; give the form of the columns' names, with * for "
                "the target, as in do_*"
            )
        form = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
        fits = {name: form.fullmatch(text_of(name)) for name in [*table.numeric, *table.others]}
        if not any(fits.values()):
            raise InputError(f"no column of {table.name} fits {pattern!r}; correct indicators=")
        found |= {name: fit[1] for name, fit in fits.items() if fit}
    return found


def read_indicators(columns: Mapping[Node, Any], nodes: Mapping[Node, Node], table: Table) -> Coded:
    """Each row's targets, from the columns that stand for these nodes."""
    flags = [_flags(columns[name], name, table) for name in nodes]
    return coded_mask(np.array(flags).T, list(nodes.values()))


def _flags(column: Any, name: Node, table: Table) -> np.ndarray:
    cells = coded(column)
    flags = [_FLAGS.get(fold(value)) for value in cells.values]
    wrong = np.array([flag is None for flag in flags])[cells.codes]
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.name}, data row {row + 1}, column {name!r}: an indicator cannot be "
            f"{text_of(cells.values[cells.codes[row]])!r}; write 0 or 1"
        )
    return np.array(flags, dtype=bool)[cells.codes]


def is_mask(targets: Any, nodes: Sequence[Node]) -> bool:
    return len(getattr(targets, "shape", ())) == 2 or _is_list_of_flags(targets, nodes)


def _is_list_of_flags(targets: Any, nodes: Sequence[Node]) -> bool:
    """Whether rows are a mask's. [0, 0, 1] is, since a list of nodes has none twice."""
    first = targets[0] if isinstance(targets, list | tuple) and targets else None
    if not isinstance(first, list | tuple | np.ndarray) or not len(first):
        return False
    return isinstance(first[0], bool | np.bool_) or (
        all(np.shape(row) == (len(nodes),) and set(row) <= {0, 1} for row in targets)
        and any(len(set(row)) < len(row) for row in targets)
    )


def read_mask(mask: Any, table: Table, nodes: Sequence[Node]) -> Coded:
    if hasattr(mask, "columns"):
        columns = list(mask.columns)
    else:
        if isinstance(mask, list | tuple) and len(set(map(len, mask))) > 1:
            raise InputError("the rows of the mask differ in length; give one flag for each node")
        width = mask.shape[1] if hasattr(mask, "shape") else len(mask[0])
        columns = next((c for c in (table.numeric, table.columns) if len(c) == width), list(nodes))
        if width != len(columns):
            raise InputError(
                f"the mask of targets has {width:,} columns for {len(columns):,} variables; give "
                "one for each, or a list with a set of nodes for each row"
            )
    if hasattr(mask, "sparse") and not any(dtype.fill_value for dtype in mask.dtypes):
        mask = mask.sparse.to_coo()
    mask = mask if hasattr(mask, "tocsr") else np.asarray(mask)
    values = mask.tocsr().data if hasattr(mask, "tocsr") else mask
    if values.dtype != bool and (wrong := values[~np.isin(values, (0, 1))]).size:
        raise InputError(f"the mask of targets holds {wrong.tolist()[0]!r}; give True and False")
    return coded_mask(mask, columns)
