"""Arc lists and node lists: small tables that are found by the names in their header."""

from __future__ import annotations

import io
import itertools
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from knockdag.support.checks import InputError
from knockdag.support.labels import ARC_HEADINGS, Arc, is_no_arc, without_text_mark
from knockdag.support.numbers import decimal_mark, is_number, parse_numbers
from knockdag.support.text import split_lines

_WEIGHTS = ["weight", "coefficient", "effect"]
_LONGEST_TITLE = 50


class _Table(NamedTuple):
    names: list[str]
    rows: dict[int, list[str]]  # By line number.

    def column(self, name: str) -> dict[int, str]:
        if self.names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}; remove or rename one")
        at = self.names.index(name)
        for line, cells in self.rows.items():
            if len(cells) <= at or not cells[at]:
                raise InputError(f"line {line} has no {name}; fill it in or remove the line")
        return {line: cells[at] for line, cells in self.rows.items()}

    def numbers(self, name: str) -> list[float]:
        cells = self.column(name)
        mark = decimal_mark(cells.values(), ",", f"the {name}", "write it with a point or no mark")
        numbers = parse_numbers(list(cells.values()), mark)
        for (line, cell), number in zip(cells.items(), numbers, strict=True):
            if number is None or not math.isfinite(number):
                raise InputError(f"line {line} has the {name} {cell!r}; give a finite number")
        return numbers  # type: ignore[return-value]


def read_arc_list(text: str) -> dict[Arc, Any]:
    """Each arc with its weight, or with None if the list has no weights."""
    table = _find_table(text, lambda names: any(set(ends) <= set(names) for ends in ARC_HEADINGS))
    if table is None:
        raise InputError(
            "found no header that names a source and a target; begin with the line "
            "source,target,weight or source,target"
        )
    ends = next(ends for ends in ARC_HEADINGS if set(ends) <= set(table.names))
    rows = {line: row for line, row in table.rows.items() if not is_no_arc(table.names, row)}
    table = table._replace(rows=rows)
    sources, targets = map(table.column, ends)
    weight = next((name for name in _WEIGHTS if name in table.names and name not in ends), None)
    if weight is None:
        _refuse_unused_numbers(table, ends)
    weights: dict[Arc, Any] = {}
    values = table.numbers(weight) if weight else [None] * len(sources)
    for line, value in zip(sources, values, strict=True):
        source, target = arc = sources[line], targets[line]
        if source == target:
            raise InputError(f"line {line} has an arc from {source!r} to itself; remove it")
        if weights.setdefault(arc, value) != value:
            raise InputError(
                f"line {line} gives {source!r} -> {target!r} a second weight; keep one"
            )
    return weights


def read_node_list(text: str) -> dict[str, Any]:
    """The `nodes`, and the `intercepts` and `noise_sd` where given, as LinearModel takes them."""
    table = _find_table(text, lambda names: "node" in names)
    if table is None:
        raise InputError("found no header that names a column node; begin with the line node")
    options: dict[str, Any] = {"nodes": list(dict.fromkeys(table.column("node").values()))}
    if len(options["nodes"]) < len(table.rows):
        raise InputError("a node is listed twice; list each once")
    for column, option in (("intercept", "intercepts"), ("noise_sd", "noise_sd")):
        if column in table.names:
            options[option] = table.numbers(column)
    return options


def refuse_lookalikes(labels: Iterable[str]) -> None:
    """One node that is spelled in two ways would silently become two."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(key, label)) != label:
            raise InputError(
                f"the labels {other!a} and {label!a} are almost the same; spell them alike or, if "
                "they are two nodes, list both in NAME.nodes.csv beside NAME.edges.csv"
            )


def _refuse_unused_numbers(table: _Table, ends: tuple[str, str]) -> None:
    """Weights under an unknown name must not be replaced by random ones."""
    for cells in table.rows.values():
        for name, cell in zip(table.names, cells, strict=False):
            if name and name not in ends and is_number(cell):
                raise InputError(
                    f"the column {name!r} holds numbers, and no column is named weight; rename it "
                    "to weight, or remove it to get random weights"
                )


def _find_table(text: str, is_header: Callable[[list[str]], bool]) -> _Table | None:
    separator, rows = split_lines(io.StringIO(text).readlines(), "it")
    lines = ((line, list(map(without_text_mark, cells))) for line, cells in rows)
    for _, cells in itertools.islice(lines, _LONGEST_TITLE):
        if separator == " " and cells[0] == "#":
            del cells[0]  # The header is written as a comment.
        if is_header(names := [cell.lstrip("# ").casefold() for cell in cells]):
            return _Table(names, dict(_body(lines, cells)))
    return None


def _body(
    lines: Iterator[tuple[int, list[str]]], header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    width = max(at for at, name in enumerate(header) if name) + 1
    for line, cells in lines:
        is_comment = cells[0].partition(" ")[0] == "#"
        if is_comment or cells == header:
            continue
        if any(cells[width:]):
            raise InputError(
                f"line {line} has more cells than the header; name every column, and put quotes "
                "around a cell that holds the separator"
            )
        if any("\n" in cell for cell in cells):
            raise InputError(f"a quote runs over a line break into line {line}; close the quote")
        yield line, cells
