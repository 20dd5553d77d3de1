"""The evidence for or against one arc, in sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from knockdag.results.contrasts import Change, Contrast, contrasts, held_set, shown_as
from knockdag.results.pairs import UNMEASURED_UNIT, PairTable, Status
from knockdag.support.labels import Node
from knockdag.support.wording import in_words, number, printable, pvalue_text

if TYPE_CHECKING:
    import pandas as pd

    from knockdag.results.discovery import Discovery

_SHAPE_LEVEL = 1e-4


class Explanation(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def explain(found: Discovery, source: Node, target: Node) -> Explanation:
    entry = found.entry(source, target)
    seen = contrasts(found, entry)
    lines = [
        verdict(entry, source, target),
        f"Basis: {entry.evidence_names[entry.evidence[0]]}.",
        *_held(entry, seen),
        *estimate(found, entry),
        *_shape(found, source, target),
        *(_contrast(found, contrast, source, target) for contrast in seen),
        *_routes(found, entry, source, target),
        *_cautions(found, entry, source, target),
    ]
    return Explanation("\n".join(map(printable, lines)))


def verdict(entry: PairTable, source: Node, target: Node) -> str:
    arc, status = f"{source} -> {target}", Status(entry.status[0])
    if status == Status.DIRECT:
        return (
            f"{arc} is a direct arc: {source} moved {target}, and no other route accounts for it."
        )
    if status == Status.INFERRED:
        return f"{arc} is inferred: a fitted model supports it, but no experiment isolated it."
    if status == Status.UNDIRECTED:
        return f"{source} -- {target} is undirected: the data show an edge, but not which way."
    if status == Status.ABSENT:
        return f"{arc} is absent: no direct effect was found."
    place = "kept in" if entry.selected[0] else "left out of"
    return f"{arc} is unresolved, and {place} the graph: the data neither confirm nor exclude it."


def estimate(found: Discovery, entry: PairTable) -> Iterator[str]:
    source, target = found.nodes[entry.source[0]], found.nodes[entry.target[0]]
    exact = found.exact
    effect, low, high, pvalue = entry.effect[0], entry.low[0], entry.high[0], entry.pvalue[0]
    curved = found.families.get(target) == "smooth"
    details, other_test = [], "the test of its curve" if curved else _other_test(found)
    if exact:
        details.append("from exact means")
    else:
        if not math.isnan(low + high):
            details.append(f"95% interval {number(low)} to {number(high)}")
        if not math.isnan(pvalue) and not other_test:
            details.append(_p(pvalue))
    if not math.isnan(effect):
        measured = entry.source[0] < found.nmeasured
        cause = f"per unit of {_scaled(found, source)}"
        name = "Effect on the mean" if other_test else "Effect"
        size = f"{name}: {number(effect, signed=True)} in {_scaled(found, target)} {cause}"
        yield f"{size} ({'; '.join(details)})." if details else f"{size}."
        if not measured:
            yield f"{source} was not measured: {UNMEASURED_UNIT}."
    if other_test and not math.isnan(pvalue):
        yield f"{other_test.capitalize()} gave {_p(pvalue)}."
    elif math.isnan(effect) and not exact and not math.isnan(pvalue):
        named = _is_text(found, source) or _is_text(found, target)
        size = "Categories have no slope" if named else "The size of the effect is not known"
        yield f"{size}; the test gave {_p(pvalue)}."
    if entry.stability is not None and not math.isnan(entry.stability[0]):
        yield f"It was found in {entry.stability[0]:.0%} of the bootstrap samples."


def _scaled(found: Discovery, node: Node) -> str:
    """The slopes of counts and of skewed values are those of their logarithms."""
    effects = found.effects
    if effects is None or node not in effects.variables:
        return str(node)
    return f"log {node}" if effects.is_log[effects.variables.index(node)] else str(node)


def response(found: Discovery, source: Node, target: Node) -> pd.DataFrame | None:
    """The arc's fitted curve or table, unless its slope says it all."""
    if found.mechanisms is None or target not in found.families:
        return None
    straight = found.families[target] == "linear" and found.families.get(source) != "categorical"
    return None if straight else found.mechanisms.response(source, target)


def _shape(found: Discovery, source: Node, target: Node) -> Iterator[str]:
    table = response(found, source, target)
    if table is None:
        return
    family = found.families[target]
    column = (table.max() - table.min()).idxmax() if family == "categorical" else "mean"
    what = f"the chance that it is {column}" if family == "categorical" else "its mean"
    named = str if found.families.get(source, "categorical") == "categorical" else number
    least, most = (
        f"{number(table[column].loc[at])} where {source} is {named(at)}"
        for at in (table[column].idxmin(), table[column].idxmax())
    )
    kind = "a count" if family == "count" else family
    yield f"{target} is {kind}: {what} goes from {least} to {most}."
    if family == "smooth" and (width := table.high - table.low).max() > 1.5 * width.min() > 0:
        yield f"Its spread changes {width.max() / width.min():.2g}-fold with {source}."


def _other_test(found: Discovery) -> str:
    """The name of the change test, unless it is one of means."""
    if callable(found.test):
        return "the given test"
    return "the test of distributions" if found.test == "distribution" else ""


def _other_route(found: Discovery, source: int, target: int) -> str:
    """A shortest path but the arc itself, over settled arcs if there is one; empty if none."""
    arcs = found.arc_table
    others = (arcs.source != source) | (arcs.target != target)
    for doubtful, remark in (
        ([Status.UNDIRECTED, Status.UNRESOLVED], ""),
        ([], " (not all of it settled)"),
    ):
        graph = arcs.take(others & ~np.isin(arcs.status, doubtful)).matrix(len(found.nodes))
        _, before = breadth_first_order(graph, source)
        if before[target] >= 0:
            path = [target]
            while path[-1] != source:
                path.append(before[path[-1]])
            steps = [str(found.nodes[node]) for node in reversed(path)]
            return (
                " -> ".join(steps if len(steps) <= 9 else [*steps[:4], "...", *steps[-4:]]) + remark
            )
    return ""


def _p(pvalue: float) -> str:
    text = pvalue_text(pvalue)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _held(entry: PairTable, seen: list[Contrast]) -> Iterator[str]:
    held = held_set(entry)
    if held and not any(contrast.held == held for contrast in seen):
        yield f"The deciding test held {in_words(sorted(held, key=str))} fixed."


def _contrast(found: Discovery, contrast: Contrast, source: Node, target: Node) -> str:
    held = in_words(sorted(contrast.held, key=str)) or "nothing"
    opening = "Decided with" if contrast.decided else "With"
    text = f"{opening} {held} held, from {contrast.base!r} to {contrast.moved!r}: "
    if (
        contrast.source is not None
        and not math.isnan(contrast.source.difference)
        and not _is_text(found, source)
    ):
        step = number(contrast.source.difference, signed=True)
        text += f"{shown_as(found, source)} changed by {step} and "
    text += f"{_change(found, contrast.target, target)}."
    if contrast.target.shape_pvalue < _SHAPE_LEVEL <= contrast.target.pvalue:
        text += f" Its spread or shape did change ({_p(contrast.target.shape_pvalue)})."
    return text


def _is_text(found: Discovery, node: Node) -> bool:
    return found.screen is not None and node in found.screen.categories


def _change(found: Discovery, change: Change, target: Node) -> str:
    if math.isnan(change.pvalue):
        return f"{target} could not be tested"
    size = f"{shown_as(found, target)} changed by {number(change.difference, signed=True)}"
    if _is_text(found, target):
        return f"{change.difference:.1%} of the rows changed their {target} ({_p(change.pvalue)})"
    if found.exact:
        return size if change.pvalue < 0.5 else f"{target} did not change"
    error = f"standard error {number(change.stderr)}"
    if test := _other_test(found):
        return f"the mean of {size} ({error}); {test} gave {_p(change.pvalue)}"
    return f"{size} ({error}; {_p(change.pvalue)})"


def _routes(found: Discovery, entry: PairTable, source: Node, target: Node) -> Iterator[str]:
    route = _other_route(found, int(entry.source[0]), int(entry.target[0]))
    status = entry.status[0]
    if route and status == Status.ABSENT:
        yield f"The graph leads from {source} to {target} through other nodes: {route}."
    elif route and status == Status.UNRESOLVED:
        yield f"The route {route} could account for a change in {target}."
    elif route:
        yield f"There is also the route {route}."
    elif status != Status.UNDIRECTED:
        other = "other " if entry.selected[0] else ""
        yield f"The graph has no {other}route from {source} to {target}."
    if status != Status.UNDIRECTED and (target, source) in found.arcs:
        opposite = Status(found.entry(target, source).status[0]).name.lower()
        yield f"The graph has the {opposite} arc {target} -> {source}."


def _cautions(found: Discovery, entry: PairTable, source: Node, target: Node) -> Iterator[str]:
    if found.screen is not None and target not in found.screen.index:
        yield f"{target} was not measured, so no effect on it could be seen."
    if found.screen is not None and not any(source in regime for regime in found.screen.regimes):
        yield f"No experiment targeted {source}."
    elif source in found.unmoved:
        yield f"No experiment is known to have moved {source}, so its effects may have been missed."
    if frozenset({source, target}) in found.confounded:
        yield f"{source} and {target} seem to share a hidden cause."
    if found.programs is not None and (found.programs.node == target).any():
        yield f"{target} takes part in a response that many targets share; see `programs`."
    for group in found.feedback:
        if source in group and target in group:
            yield f"Both lie on feedback loops among {in_words(sorted(group, key=str))}."
    if entry.status[0] == Status.ABSENT and not found.exact and np.isfinite(entry.pvalue[0]):
        yield "An effect too small for these data to show is still possible."
