"""A result as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

import math
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from knockdag.results.pairs import UNMEASURED_UNIT, PairTable, Status
from knockdag.support.wording import (
    counted,
    display_names,
    in_words,
    number,
    pvalue_text,
)

if TYPE_CHECKING:
    from knockdag.results.discovery import Discovery

HEADINGS = ("source", "target", "status", "effect", "95% interval", "p-value", "held")
_NUMERIC = {"effect", "95% interval", "p-value"}
_ROWS_SHOWN = 10


def headline(found: Discovery) -> str:
    arcs, nodes = counted(found.pairs.selected.sum(), "arc"), counted(len(found.nodes), "node")
    text = f"{found.method}: {arcs} among {nodes}"
    if found.nexperiments:
        text += f", from {counted(found.nexperiments, 'experiment')}"
    if found.nexperiments and found.nrounds:
        text += f" in {counted(found.nrounds, 'round')}"
    return text


def remarks(found: Discovery) -> list[str]:
    """The count of each status, then all that the reader should know before using the arcs."""
    counts = np.bincount(found.pairs.status[found.pairs.selected], minlength=len(Status))
    kinds = [
        f"{counts[status]:,} {status.name.lower()}"
        + f" ({counted(counts[status] // 2, 'pair')}, listed both ways)"
        * (status == Status.UNDIRECTED)
        for status in reversed(Status)
        if counts[status]
    ]
    lines = [f"Arcs: {', '.join(kinds)}."] if kinds else []
    if found.feedback:
        groups = (f"{{{in_words(sorted(group, key=str))}}}" for group in found.feedback)
        lines.append(f"Feedback among {in_words(groups, 3)}.")
    if found.confounded:
        pairs = sorted(" ~ ".join(sorted(map(str, pair))) for pair in found.confounded)
        lines.append(f"A hidden cause seems to lie behind {in_words(pairs, 3)}.")
    if found.unmoved:
        lines.append(f"No experiment moved {in_words(sorted(found.unmoved, key=str))}.")
    if (found.pairs.source[found.pairs.selected] >= found.nmeasured).any():
        lines.append(f"Where a source was not measured, {UNMEASURED_UNIT}.")
    return [*lines, *found.notes]


def cells(found: Discovery, arcs: PairTable) -> list[tuple[str, ...]]:
    """The text under each of `HEADINGS`, for each entry."""
    names = display_names(found.nodes)
    held = [-1] * len(arcs) if arcs.held is None else arcs.held.tolist()
    columns = arcs.source, arcs.target, arcs.status, arcs.effect, arcs.low, arcs.high, arcs.pvalue
    exact = found.exact
    return [
        (
            names[source],
            names[target],
            Status(status).name.lower(),
            number(effect, signed=True),
            "" if exact or math.isnan(low + high) else f"{number(low)} to {number(high)}",
            "" if exact else pvalue_text(pvalue),
            in_words(sorted(arcs.held_sets[place], key=str)) if place >= 0 else "",
        )
        for place, source, target, status, effect, low, high, pvalue in zip(
            held, *(column.tolist() for column in columns), strict=True
        )
    ]


def text_view(found: Discovery) -> str:
    columns, footer = _preview(found)
    padded = []
    for column in columns:
        width = max(map(len, column))
        padded.append([f"{cell:{'>' if column[0] in _NUMERIC else '<'}{width}}" for cell in column])
    rows = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
    return "\n".join([found.summary(), *[""] * bool(rows), *rows, *footer])


def html_view(found: Discovery) -> str:
    columns, footer = _preview(found)
    sides = ["right" if column[0] in _NUMERIC else "left" for column in columns]

    def row(tag: str, texts: tuple[str, ...]) -> str:
        parts = zip(sides, texts, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for side, text in parts)
        return f"<tr>{''.join(inner)}</tr>"

    # These classes keep a notebook from reading labels with dollar signs as mathematics.
    parts = ['<div class="tex2jax_ignore mathjax_ignore">']
    parts.append(f"<p><strong>{escape(headline(found))}</strong>")
    parts += [f"<br>{escape(line)}" for line in remarks(found)] + ["</p>"]
    if columns:
        head, *body = zip(*columns, strict=True)
        parts += ["<table><thead>", row("th", head), "</thead><tbody>"]
        parts += [row("td", texts) for texts in body] + ["</tbody></table>"]
    return "".join([*parts, *(f"<p>{line}</p>" for line in footer), "</div>"])


def _preview(found: Discovery) -> tuple[list[tuple[str, ...]], list[str]]:
    """The columns of the best arcs, each under its heading, and a line on the arcs left out."""
    arcs = found.arc_table
    shown = len(arcs) if len(arcs) <= 2 * _ROWS_SHOWN else _ROWS_SHOWN
    rows = cells(found, arcs.take(np.arange(shown)))
    columns = [column for column in zip(HEADINGS, *rows, strict=True) if any(column[1:])]
    left = len(arcs) - shown
    return columns, [f"... and {left:,} more; to_frame() lists them all"] if left else []
