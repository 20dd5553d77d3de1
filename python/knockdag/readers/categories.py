"""Columns of text, booleans or categories as variables, whose values are places among levels."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from knockdag.readers.coding import Coded
from knockdag.readers.labels import text_of
from knockdag.screen.rows import dense_floats
from knockdag.support.numbers import NO_VALUE

MOST_LEVELS = 255
_FEW_LEVELS = 20
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d\d.*")


def is_plausible(levels: Sequence[Hashable], nrows: int) -> bool:
    """Whether a column that nobody asked for is a variable, and not names, dates or a constant."""
    is_dated = all(_DATE.fullmatch(str(level)) for level in levels)
    return 1 < len(levels) <= min(_FEW_LEVELS, nrows - 1) and not is_dated


def declared_order(column: Any) -> list[str]:
    """The levels of an ordered categorical type, as text."""
    dtype = getattr(column, "dtype", None)
    return list(map(text_of, column.dtype.categories)) if getattr(dtype, "ordered", False) else []


def levels_and_codes(
    columns: Sequence[Coded], order: Sequence[str]
) -> tuple[tuple[Hashable, ...], list[np.ndarray]]:
    """One variable's levels, and in each table its places among them; NaN if missing.

    The levels in `order` come first, and the rest are sorted.
    """
    found = [(cell, text_of(cell)) for column in columns for cell in column.values]
    filled = [(cell, text) for cell, text in found if text not in NO_VALUE]
    level: dict[str, Any]
    if all(text.casefold() in ("true", "false") for _, text in filled):
        level = {text: text.casefold() == "true" for _, text in filled}
    else:
        are_numbers = all(isinstance(cell, Real) for cell, _ in filled)
        level = {text: cell if are_numbers else text for cell, text in filled}
    declared = [level[text] for text in order if text in level]
    levels = tuple(dict.fromkeys([*declared, *sorted(set(level.values()))]))
    places = {value: place for place, value in enumerate(levels)}
    code = {text: places[value] for text, value in level.items()}
    return levels, [
        np.array([code.get(text_of(cell), np.nan) for cell in column.values], np.float32)[
            column.codes
        ]
        for column in columns
    ]


@dataclass(frozen=True, eq=False)
class WithCodes:
    """Blocks of numbers, with the columns of `codes` after theirs."""

    blocks: Iterable[Any]
    codes: np.ndarray

    def __iter__(self) -> Iterator[np.ndarray]:
        start = 0
        for block in self.blocks:
            yield np.hstack([dense_floats(block), self.codes[start : start + block.shape[0]]])
            start += block.shape[0]
