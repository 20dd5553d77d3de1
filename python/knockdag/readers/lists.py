"""Small files that list names or arcs."""

from __future__ import annotations

from pathlib import Path

from knockdag.readers.labels import fold, text_of
from knockdag.readers.tables.layout import split_lines
from knockdag.support.checks import InputError

_NAME_HEADINGS = ("node", "variable", "gene", "name", "symbol", "target")
_ARC_HEADINGS = (("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child"))


def read_names(path: Path) -> list[str]:
    """One name on each line, or else the names in the header of a table."""
    rows = [row for _, row in _rows(path)]
    if len(rows[0]) > 1:
        return [name for name in rows[0] if name]
    return [row[0] for row in rows][fold(rows[0][0]).removesuffix("s") in _NAME_HEADINGS :]


def read_arcs(path: Path) -> list[tuple[str, str]]:
    """The columns `source` and `target`, or without a header the two names on each line."""
    rows = _rows(path)
    header = list(map(fold, rows[0][1]))
    named = [list(map(header.index, pair)) for pair in _ARC_HEADINGS if set(pair) <= set(header)]
    source, target = named[0] if named else (0, 1)
    arcs = []
    for line, row in rows[bool(named) :]:
        fits = len(row) > max(source, target) if named else len(row) == 2
        if not fits or not row[source] or not row[target]:
            raise InputError(
                f"{path}, line {line}: this is not an arc; give two names on each line, or a "
                "header with the columns source and target"
            )
        arcs.append((row[source], row[target]))
    return arcs


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    lines = path.read_text("utf-8-sig", "replace").splitlines(keepends=True)
    return [(line, list(map(text_of, row))) for line, row in split_lines(lines, str(path))[1]]
