"""Find the table in a text file: its header, among any titles and notes, and its first rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from knockdag.readers.labels import fold, text_of
from knockdag.readers.tables.table import HEAD_ROWS, told_apart
from knockdag.support.checks import InputError
from knockdag.support.numbers import is_number
from knockdag.support.text import split_lines

_HEAD_CHARACTERS = 1 << 17
_LEAST_LINES = 20


class Layout(NamedTuple):
    delimiter: str
    header: list[Any]  # A distinct name for each column.
    repeated: dict[Any, list[Any]]
    written: list[str]  # The header as it stands in the file, padded to the same length.
    header_line: int  # The line, from 1, on which the header ends.
    rows: list[list[str]]  # The first full rows below it.


def find_layout(lines: Iterator[str], name: str, column: str | None) -> Layout:
    """`column` is a folded name that the header is expected to hold."""
    delimiter, numbered = split_lines(_first_lines(lines), name)
    rows = [row for _, row in numbered]
    if levels := _two_levels(rows):
        position, written = levels
    else:
        written = rows[position := _header_position(rows, name, column)]
    line = numbered[position][0]
    below = [row for row in rows[position + 1 :] if not is_comment(row) and row != written]
    if not below:
        raise InputError(f"{name} has no rows below its header, on line {line}; add the rows")
    if all(len(row) == len(written) + 1 for row in below[:_LEAST_LINES]):
        # R writes no name above its row names; other programs end each row with a separator.
        written = ["", *written] if any(row[-1] for row in below) else [*written, ""]
    # numpy's savetxt writes the header as a comment.
    if written[0] == "#" and len(written) == len(below[0]) + 1:
        written = written[1:]
    names = [written[0].removeprefix("#").strip() or written[0], *written[1:]]
    names = [text_of(cell) or f"Unnamed: {number}" for number, cell in enumerate(names)]
    below = [row for row in below if len(row) == len(names)]
    return Layout(delimiter, *told_apart(names), written, line, below)


def _two_levels(rows: list[list[str]]) -> tuple[int, list[str]] | None:
    """The last row and the names of a header with statistics below variables, as from pandas."""
    for position, (upper, lower) in enumerate(itertools.pairwise(rows[:_LEAST_LINES]), 1):
        if "mean" not in lower[1:] or len(upper) != len(lower) or any(map(is_number, lower)):
            continue
        start = lower.index(next(filter(None, lower)))
        if not start or not upper[start] or len(set(upper[start:])) == len(upper[start:]):
            continue
        spread = list(upper)  # Excel leaves the rest of a merged cell empty.
        for place in range(1, len(spread)):
            spread[place] = spread[place] or spread[place - 1]
        names = [f"{a}_{b}" if b else own for a, b, own in zip(spread, lower, upper, strict=True)]
        following = rows[position + 1 : position + 2]
        if following and not any(following[0][start:]):  # It holds the names of the index.
            return position + 1, following[0][:start] + names[start:]
        return position, names
    return None


def is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not any(map(is_number, row[1:]))


def _first_lines(lines: Iterator[str]) -> list[str]:
    sample, filled, size = [], 0, 0
    for line in lines:
        sample.append(line)
        filled += bool(line.strip(",\t;| \r\n")) and not line.startswith("#")
        size += len(line)
        if filled > HEAD_ROWS or (filled > _LEAST_LINES and size > _HEAD_CHARACTERS):
            break
    return sample


def _header_position(rows: list[list[str]], name: str, column: str | None) -> int:
    """The fullest row above the numbers; titles and notes fill fewer cells."""
    filled = [sum(map(bool, row)) + (not row[0] and len(row) > 1 and bool(row[1])) for row in rows]
    least = 2 * max(filled) / 3 - all(len(row) > len(rows[0]) for row in rows[1:])
    full = [position for position, count in enumerate(filled) if count > least]
    # A title may have as many commas as the header, and a number among them.
    for position in full if column else ():
        row, following = rows[position], rows[min(position + 1, len(rows) - 1)]
        # A comment is the header only if numbers follow it at once.
        is_note = is_comment(row) and not any(map(is_number, following))
        names = [fold(cell.removeprefix("#")) for cell in row]
        if not is_note and len(row) + 1 >= len(rows[full[-1]]) and column in names:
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
