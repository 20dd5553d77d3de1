"""Small files that list names or arcs."""

from __future__ import annotations

from pathlib import Path

from knockdag.readers.labels import fold, text_of
from knockdag.readers.tables.layout import split_lines
from knockdag.support.checks import InputError

_MOST_TITLES = 10
_NAME_HEADINGS = ("node", "variable", "gene", "name", "symbol", "target")
_ARC_HEADINGS = (("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child"))


def read_names(path: Path) -> list[str]:
    """The first column under a heading such as `gene`, a name on each line, or a table's header."""
    rows = [row for _, row in _rows(path)]
    for position, row in enumerate(rows[:_MOST_TITLES]):
        if fold(row[0]).removesuffix("s") in _NAME_HEADINGS:
            return [below[0] for below in rows[position + 1 :] if below[0]]
    return [name for name in rows[0] if name] if any(rows[0][1:]) else [row[0] for row in rows]


def read_arcs(path: Path) -> list[tuple[str, str]]:
    """The columns `source` and `target`, or without a header the two names on each line."""
    rows, columns = _rows(path), None
    for position, (_, row) in enumerate(rows[:_MOST_TITLES]):
        header = list(map(fold, row))
        if found := [pair for pair in _ARC_HEADINGS if set(pair) <= set(header)]:
            rows, columns = rows[position + 1 :], list(map(header.index, found[0]))
            break
    arcs = []
    for line, row in rows:
        ends = row if columns is None else [row[column] for column in columns if column < len(row)]
        if len(names := list(filter(None, ends))) != 2:
            raise InputError(
                f"{path}, line {line}: this is not an arc; give two names on each line, or a "
                "header with the columns source and target"
            )
        arcs.append((names[0], names[1]))
    return arcs


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    lines = path.read_text("utf-8-sig", "replace").splitlines(keepends=True)
    lines = ["\n" if line.startswith("# ") else line for line in lines]
    return [(line, list(map(text_of, row))) for line, row in split_lines(lines, str(path))[1]]
