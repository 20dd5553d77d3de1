"""Node labels, and their positions in arrays."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from knockdag.support.checks import InputError

Node: TypeAlias = Hashable
Arc: TypeAlias = tuple[Node, Node]

# What the two columns of a table of arcs may be called.
ARC_HEADINGS = (
    ("source", "target"),
    ("from", "to"),
    ("parent", "child"),
    ("cause", "effect"),
    ("regulator", "target"),
)
_TEXT_MARK = re.compile(r"^'(?=[=+\-@])")


def plain(node: Node) -> Node:
    """The label itself, or the equal Python value of a numpy scalar."""
    return node.item() if isinstance(node, np.generic) else node


def without_text_mark(cell: str) -> str:
    """A cell less the apostrophe that keeps a label such as =A1 from running in a spreadsheet."""
    return _TEXT_MARK.sub("", cell)


def is_no_arc(header: list[str], cells: list[str]) -> bool:
    """Whether this is a row of a table of all pairs that its column `arc` rejects."""
    return dict(zip(header, cells, strict=False)).get("arc", "").casefold() in ("false", "0")


def listed(items: Iterable[object], most: int = 8, show: Callable[[Any], str] = repr) -> str:
    """Labels for a message: the first few, then how many are left."""
    items = list(items)
    shown = ", ".join(map(show, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def hint(text: str, by_folded: Mapping[str, Node], names: Iterable[Node]) -> str:
    """The remedy for text that is none of the names, which `by_folded` has in lower case."""
    close = difflib.get_close_matches(text.casefold(), by_folded, n=1)
    return f"did you mean {by_folded[close[0]]!r}?" if close else f"use one of {listed(names)}"


class NodeIndex(dict[Node, int]):
    """The position of each label. It refuses duplicates, and names a label that it lacks."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        for position, node in enumerate(nodes):
            if not isinstance(node, Hashable):
                raise InputError(f"{node!r} cannot be a node label; use a string or a number")
            if self.setdefault(plain(node), position) != position:
                raise InputError(
                    f"duplicate node label {plain(node)!r}, at positions {self[node]} and "
                    f"{position}; give each node a label of its own"
                )

    @classmethod
    def of_columns(cls, nodes: Iterable[Node] | None, count: int | None = None) -> NodeIndex:
        """The user's labels for columns, in order; for None, the numbers below `count`."""
        if nodes is None and count is not None:
            return cls(range(count))
        if not isinstance(nodes, Iterable):
            raise InputError(f"nodes is {nodes!r}; give a list of labels")
        if not isinstance(nodes, set | frozenset) or len(nodes) == 1:
            return cls(nodes)
        if nodes != set(range(len(nodes))):
            raise InputError(
                "nodes is a set, which has no order; give a list in the order of the columns"
            )
        return cls(range(len(nodes)))

    def __missing__(self, node: Node) -> int:
        by_text = {str(known).casefold(): known for known in self}
        raise InputError(f"unknown node {plain(node)!r}; {hint(str(node), by_text, self)}")

    def chosen(self, nodes: Iterable[Node] | None, what: str) -> np.ndarray:
        """A mask of these nodes, or of all for None."""
        if isinstance(nodes, str) or not isinstance(nodes, Iterable | None):
            raise InputError(f"{what} is {nodes!r}; give a list of nodes")
        mask = np.full(len(self), nodes is None)
        mask[[self[node] for node in (() if nodes is None else nodes)]] = True
        return mask

    def arcs(self, arcs: Iterable[Arc], what: str) -> np.ndarray:
        """The positions of arcs, as an array of (source, target) rows."""
        if not isinstance(arcs, Iterable):
            raise InputError(f"{what} is {arcs!r:.60}; give a list of (source, target) pairs")
        positions = []
        for arc in arcs:
            if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
                raise InputError(f"{what} holds {arc!r}; give (source, target) pairs")
            if arc[0] == arc[1]:
                raise InputError(f"{what} joins {arc[0]!r} with itself; give two different nodes")
            try:
                positions.append((self[arc[0]], self[arc[1]]))
            except TypeError:
                raise InputError(f"{what} holds {arc!r}; give one label for each end") from None
        return np.array(positions, dtype=np.int32).reshape(-1, 2)
