"""Find the table in a text file: its separator, its header and which columns hold numbers."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from knockdag.readers.labels import fold, text_of
from knockdag.readers.tables.numbers import is_number
from knockdag.readers.tables.table import HEAD_ROWS, refuse_duplicates
from knockdag.support.checks import InputError

_DELIMITERS = ",\t;| "
_HEAD_CHARACTERS = 1 << 17
_LEAST_LINES = 20


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # Blank names are replaced, and a header short of its row names is padded.
    header_line: int  # The line, from 1, on which the header ends.
    rows: list[list[str]]  # The first full rows below it.


def split_lines(lines: list[str], name: str) -> tuple[str, list[tuple[int, list[str]]]]:
    """The separator, and the number and the cells of each line that is not blank."""
    if any("\0" in line for line in lines):
        raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8, or give encoding=")
    try:
        delimiter = _delimiter([line[:4000] for line in lines if line.strip()][:60])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, list(map(str.strip, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}); save it as CSV or TSV") from None
    if not (rows := [(line, row) for line, row in rows if any(row)]):
        raise InputError(f"{name} is empty; give a table with a header and rows below it")
    return delimiter, rows


def find_layout(lines: Iterator[str], name: str, column: str | None) -> Layout:
    """`column` is a folded name that the header is expected to hold."""
    delimiter, rows = split_lines(_first_lines(lines), name)
    position = _header_position([row for _, row in rows], name, column)
    line, header = rows[position]
    below = [row for _, row in rows[position + 1 :] if not is_comment(row) and row != header]
    if not below:
        raise InputError(f"{name} has no rows below its header, on line {line}; add the rows")
    if all(len(row) == len(header) + 1 for row in below[:_LEAST_LINES]):
        # R writes no name above its row names; other programs end each row with a separator.
        header = ["", *header] if any(row[-1] for row in below) else [*header, ""]
    header = [text_of(cell) or f"Unnamed: {number}" for number, cell in enumerate(header)]
    refuse_duplicates(f"{name}, line {line}", header)
    return Layout(delimiter, header, line, [row for row in below if len(row) == len(header)])


def is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(map(is_number, row[1:]))


def _first_lines(lines: Iterator[str]) -> list[str]:
    sample, filled, size = [], 0, 0
    for line in lines:
        sample.append(line)
        filled += bool(line.strip(_DELIMITERS + "\r\n")) and not line.startswith("#")
        size += len(line)
        if filled > HEAD_ROWS or (filled > _LEAST_LINES and size > _HEAD_CHARACTERS):
            break
    return sample


def _delimiter(lines: list[str]) -> str:
    """The separator that sets the most numbers apart; in a table of text, the most cells."""

    def score(delimiter: str) -> tuple[int, int]:
        rows = [row for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1]
        cells = [cell.strip() for cell in itertools.chain.from_iterable(rows)]
        # A header must be split too, which commas in 1,5;2,5 do not achieve.
        headed = any(len(row) > 1 and not any(map(is_number, row)) for row in rows)
        return sum(map(is_number, cells)) * (2 if headed else 1), len(cells)

    last = lines[-9:]
    usual = [sign for sign in _DELIMITERS if 2 * sum(sign in line for line in last) > len(last)]
    present = [sign for sign in _DELIMITERS if any(sign in line for line in lines)]
    # Spaces separate cells only where nothing else does, and numbers stand between them.
    if set(usual) == {" "} and score(" ")[0]:
        return " "
    candidates = (
        [sign for sign in usual if sign != " "] or [s for s in present if s != " "] or [","]
    )
    return max(candidates, key=score) if len(candidates) > 1 else candidates[0]


def _header_position(rows: list[list[str]], name: str, column: str | None) -> int:
    """The fullest row above the numbers; titles and notes fill fewer cells."""
    filled = [sum(map(bool, row)) + (not row[0] and len(row) > 1 and bool(row[1])) for row in rows]
    least = 2 * max(filled) / 3 - all(len(row) > len(rows[0]) for row in rows[1:])
    full = [position for position, count in enumerate(filled) if count > least]
    # A title may have as many commas as the header, and a number among them.
    for position in full if column else ():
        row = rows[position]
        if (
            not is_comment(row)
            and len(row) + 1 >= len(rows[full[-1]])
            and column in [*map(fold, row)]
        ):
            return position
    above = list(itertools.takewhile(lambda p: not any(map(is_number, rows[p])), full))
    if above:
        return max(above, key=lambda p: (filled[p], not is_comment(rows[p])))
    # Variables may be numbered, but a header has no fractions and no name twice.
    numbers = [cell for cell in rows[full[0]] if is_number(cell)]
    if all(cell.isdigit() for cell in numbers) and len(set(numbers)) == len(numbers):
        return full[0]
    if full[0] and len(rows[full[0] - 1]) == len(rows[full[0]]) and filled[full[0] - 1] > 1:
        return full[0] - 1
    raise InputError(f"{name} has no header above its numbers; add a line that names the columns")
