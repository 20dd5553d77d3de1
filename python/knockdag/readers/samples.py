"""Read each row's guide and covariates, and the columns that might be its batch."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from knockdag.readers.coding import Coded, coded
from knockdag.readers.labels import fold, text_of
from knockdag.readers.options import Reading, as_list
from knockdag.readers.tables import Table
from knockdag.screen import Covariate, Factor
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.numbers import MISSING, decimal_mark, holds_numbers, parse_numbers

_BATCH = re.compile(
    r"(?:(.*[_. ])?batch|(bio(logical)?[_. ]?)?rep(licate)?|plate|lane|gem[_. ]?group|donor)"
    r"([_. ]?(id|no|nr|num|number))?"
)
_GUIDE = re.compile(r"(guide([_. ]?rna)?|s?grna|s[hi]rna)s?([_. ]?(ids?|name|identity))?")


def possible_batches(tables: Sequence[Table], used: Collection[Node]) -> list[Node]:
    """The unused columns of all the tables that could be batches, those that say so first."""
    shared = set.intersection(*({*table.others, *table.numeric} for table in tables))
    if any(table.head is None for table in tables):  # Its metadata stands apart from its numbers.
        shared.intersection_update(tables[0].others)
    names = [name for name in shared if name not in used and _BATCH.fullmatch(fold(name))]
    return sorted(names, key=lambda name: ("batch" not in fold(name), str(name)))


def guide_columns(table: Table, used: Collection[Node]) -> list[Node]:
    """The unused column that is named like one of guides, if there is one."""
    names = [name for name in table.others if name not in used and _GUIDE.fullmatch(fold(name))]
    return sorted(names, key=str)[:1]


def covariates_given(table: Table, reading: Reading) -> tuple[list[Node], dict[Node, Any]]:
    """The covariates that are columns of the table, and those that came with their values."""
    given = reading.covariates
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        return [], {name: given[name] for name in getattr(given, "columns", given)}
    if len(getattr(given, "shape", ())) == 2:
        return [], {f"covariate {k}": column for k, column in enumerate(np.asarray(given).T, 1)}
    if hasattr(given, "reindex") or getattr(given, "dtype", np.dtype("O")).kind in "biuf":
        return [], {getattr(given, "name", None) or "covariate": given}
    return [table.column(name, "a covariate") for name in as_list(given)], {}


def factor_of(column: Coded) -> Factor:
    """Cells as categories. Spellings that differ in case, or in the order of A+B, are one."""
    cells = dict.fromkeys(
        cell for cell in column.values if not isinstance(cell, frozenset | Mapping)
    )
    texts = {cell: " ".join(map(text_of, as_list(cell))) for cell in cells}
    keys = {text: tuple(sorted(fold(text).split("+"))) for text in {"", *texts.values()}}
    spellings = {keys[text]: text or None for text in sorted(keys, reverse=True)}
    levels = tuple(spellings[keys[texts.get(cell, "")]] for cell in column.values)
    return Factor.joined([Factor(column.codes, levels)])


def covariate_of(column: Any, name: Node, reading: Reading) -> Covariate:
    """Numbers or categories. A categorical type decides, whatever its levels look like."""
    dtype = getattr(column, "dtype", np.dtype("O"))
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        numbers = np.asarray(column, dtype=np.float64)
    else:
        cells = coded(column)
        texts = list(map(text_of, cells.values))
        if str(dtype) == "category" or not holds_numbers(texts):
            return factor_of(cells)
        filled = [text for text in texts if text not in MISSING]
        decimal = reading.decimal or decimal_mark(filled, ",", f"the covariate {name!r}")
        parsed = parse_numbers(texts, decimal)
        if None in parsed:
            raise InputError(
                f"the covariate {name!r} holds numbers and also {texts[parsed.index(None)]!r}; "
                "correct that cell, or leave it empty"
            )
        numbers = np.array(parsed, dtype=np.float64)[cells.codes]
    if np.isinf(numbers).any():
        raise InputError(
            f"the covariate {name!r} is infinite in data row {np.isinf(numbers).argmax() + 1}; "
            "correct it, or mark it as missing with NaN"
        )
    return numbers
