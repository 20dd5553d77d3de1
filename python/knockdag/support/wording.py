"""Labels and numbers as text for people."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from knockdag.support.labels import Node


def printable(text: str) -> str:
    """The text with each control character spelled out, as no page or terminal can show one."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def display_names(nodes: Sequence[Node]) -> list[str]:
    """A name for each node. Labels that print alike, such as 1 and "1", are told apart."""
    names = [printable(str(node)) for node in nodes]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else repr(node) for name, node in zip(names, nodes, strict=True)
    ]


def joined(nodes: Iterable[Node]) -> str:
    """A set of nodes as labs write it: A+B."""
    return "+".join(sorted(map(str, nodes)))


def in_words(items: Iterable[object], most: int = 6) -> str:
    """The items as "a, b and c", or the first few and how many are left."""
    words = [printable(str(item)) for item in items]
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def number(value: float, *, signed: bool = False) -> str:
    """Three significant digits, or nothing for a number that is not known."""
    if math.isnan(value):
        return ""
    sign = "+" if signed and value else ""
    return f"{value + 0.0:{sign}{',.0f' if 999 < abs(value) < 1e6 else '.3g'}}"


def pvalue_text(pvalue: float) -> str:
    return "" if math.isnan(pvalue) else "<1e-300" if pvalue < 1e-300 else f"{pvalue:.2g}"
