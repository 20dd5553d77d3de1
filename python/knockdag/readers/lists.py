"""Small files that list names, arcs or guides."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from knockdag.readers.coding import coded
from knockdag.readers.labels import fold, text_of
from knockdag.readers.options import Reading
from knockdag.readers.tables import open_table
from knockdag.readers.tables.formats import kind_of
from knockdag.support.checks import InputError
from knockdag.support.labels import ARC_HEADINGS, is_no_arc, listed
from knockdag.support.text import Text, bytes_of, split_lines

_MOST_TITLES = 10
_NAME_HEADINGS = ("node", "variable", "gene", "name", "symbol", "target")
_GUIDE = re.compile(r"((guide|s?grna|s[hi]rna|protospacer|feature)s?[_. ]?)?(id|name)?")
# In the order of preference.
_TARGETS = (r"(target(ed)?[_. ]?)?gene[_. ]?(name|symbol)", r"target([_. ]?gene)?|gene|symbol")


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
        if found := [pair for pair in ARC_HEADINGS if set(pair) <= set(header)]:
            rows = [below for below in rows[position + 1 :] if not is_no_arc(header, below[1])]
            columns = list(map(header.index, found[0]))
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


def read_library(library: Any) -> dict[str, str]:
    """Each guide's target, from a mapping or from a table with a column for each."""
    if isinstance(library, Mapping) or getattr(library, "ndim", 0) == 1:
        pairs = list(library.items())
    else:
        table = open_table(library, Reading(), "library=")
        columns = [name for name in [*table.others, *table.numeric] if name != table.index]
        targets = [name for form in _TARGETS for name in columns if re.fullmatch(form, fold(name))]
        guides = [name for name in columns if _GUIDE.fullmatch(fold(name))]
        if len(rest := [name for name in columns if name not in targets[:1]]) < 2:
            guides = rest or [table.index]
        if not targets or not guides or None in guides:
            raise InputError(
                f"{table.name} has the columns {listed(columns)}; a library needs a header, with "
                "one called 'guide' and one called 'target'"
            )
        cells = table.load([], [*guides, targets[0]]).annotations
        entries = {name: coded(column).entries() for name, column in cells.items()}
        pairs = [p for name in guides for p in zip(entries[name], entries[targets[0]], strict=True)]
    found: dict[str, str] = {}
    for guide, target in ((text_of(guide), text_of(target)) for guide, target in pairs):
        if guide and found.setdefault(guide, target) != target:
            raise InputError(
                f"the library gives {guide!r} the targets {found[guide]!r} and {target!r}; keep "
                "one row, with a label such as A+B if it has both"
            )
    return found


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    if kind_of(path) != "text":
        raise InputError(f"{path} is not text; save the list as .csv or .txt")
    with Text(lambda: bytes_of(path), str(path)).opened() as text:
        lines = ["\n" if line.lstrip("\ufeff").startswith("# ") else line for line in text]
    return [(line, list(map(text_of, row))) for line, row in split_lines(lines, str(path))[1]]
