"""Numbers as people write them in cells."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from knockdag.support.checks import InputError

# The later ones are Excel's in other languages.
NO_VALUE = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "#N/A", "#NV", "#N/D", "#N/B"}
)
# Among numbers these are missing too, but a category may be called None.
MISSING = NO_VALUE | {"na", "null", "NULL", "None", "-", "."}

_NUMBER = re.compile(r"[+\-−]?(?:(?:\d[\d.,' \u00a0\u202f]*|[.,]\d+)(?:[eE][+\-−]?\d+)?|[iI]nf)")
_EITHER = re.compile(r"[+\-−]?[1-9]\d{0,2}[.,]\d{3}")
_LAST_MARK = re.compile(r"([.,])\d*(?:[eE].*)?$")


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def holds_numbers(cells: Iterable[str]) -> bool:
    """Whether a column is mostly numbers, even as (1.5) or 3%, so that its text is a mistake."""
    filled = [cell for cell in cells if cell not in MISSING]
    with contextlib.suppress(ValueError):
        if "_" not in "".join(filled):
            return len(list(map(float, filled))) == len(filled)
    return 2 * sum(is_number(cell.strip("()<>~%$€£- ")) for cell in filled) >= len(filled)


def decimal_mark(
    cells: Iterable[str],
    delimiter: str,
    name: str,
    remedy: str = "give the decimal mark with decimal=",
) -> str:
    """The decimal mark that some numbers show; 1,234 alone shows none."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for cell in itertools.filterfalse(str.isdigit, cells):
        if (found := _LAST_MARK.search(cell)) is None or cell.count(found[1]) > 1:
            continue
        if not _EITHER.fullmatch(cell):
            votes[found[1]] += 1
        elif found[1] == "," or delimiter == ";":
            doubtful = cell
        if sum(votes.values()) > 1000:
            break
    if doubtful and not any(votes.values()):
        raise InputError(
            f"{name}: {doubtful!r} could be a decimal or a whole number in thousands; {remedy}"
        )
    return "," if votes[","] > votes["."] else "."


def parse_numbers(cells: Sequence[str], decimal: str) -> list[float | None]:
    """Each cell's number, NaN if it is missing, or None if it is text."""
    if not re.search("[_,]" if decimal == "." else "[_.]", "".join(cells)):
        with contextlib.suppress(ValueError):
            return list(
                map(float, cells if decimal == "." else [c.replace(",", ".") for c in cells])
            )
    numbers = {cell: _parse_number(cell, decimal) for cell in set(cells)}
    return [numbers[cell] for cell in cells]


def as_numbers(column: Any, decimal: str) -> np.ndarray:
    """A categorical column of text as the numbers that were saved, unless that would lose some."""
    cells = [str(cell).strip() for cell in column.categories]
    numbers = parse_numbers(cells, decimal)
    # 007 and a barcode of twenty digits are names.
    if None in numbers or any(re.fullmatch(r"0\d+|\d{16,}|None|-", cell) for cell in cells):
        return np.asarray(column, dtype=object)
    values = np.array([*numbers, np.nan])[column.codes]
    if np.isnan(values).all():
        return np.asarray(column, dtype=object)
    is_whole = ((values == np.floor(values)) & (np.abs(values) < 1e15)).all()
    return values.astype(np.int64) if is_whole else values


def _parse_number(cell: str, decimal: str) -> float | None:
    cell = cell.strip().replace("−", "-")
    if cell in MISSING:
        return float("nan")
    groups = ("." if decimal == "," else ",") + "' \u00a0\u202f"
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+(?:[{decimal}]\d*)?", cell):
        cell = re.sub(f"[{groups}]", "", cell)
    if groups[0] in cell or not is_number(cell):
        return None
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
