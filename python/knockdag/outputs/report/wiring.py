"""How are they wired?"""

from __future__ import annotations

from typing import Any

import numpy as np

from knockdag.outputs.report.parts import Column, Section, bullets, column, figure, shares
from knockdag.outputs.styles import LINES, SIGNS, TARGET_FILL, signs
from knockdag.results import Discovery, PairTable, Status, views
from knockdag.results.nodes import targeted
from knockdag.support.wording import counted, display_names, in_words

_MOST_DRAWN = 70
_MOST_NAMED = 5
_EXPLAINED = 100  # The best arcs, and those in the picture, also have their contrasts in words.
_LARGEST_EXPLAINED = 1_000_000  # Groups × nodes. In a larger screen, each would visit the rows.


def wiring(found: Discovery, truth: object) -> Section:
    from knockdag.outputs.pictures.graph import plot_graph
    from knockdag.outputs.pictures.scene import scene_of

    arcs, names = found.arc_table, display_names(found.nodes)
    ends = list(zip(arcs.source.tolist(), arcs.target.tolist(), strict=True))
    drawn = {arrow[:2] for arrow in scene_of(found, truth, None, 1, _MOST_DRAWN).arrows}
    picture = figure(lambda: plot_graph(found, truth=truth, max_arcs=_MOST_DRAWN, managed=False))
    remarks = views.remarks(found)[bool(ends) :]  # The counts are in the answer.
    small = found.screen is None or len(found.screen) * found.nmeasured <= _LARGEST_EXPLAINED
    data: dict[str, Any] = {
        "nodes": names,
        "targeted": targeted(found).astype(int).tolist(),
        "targetFill": TARGET_FILL,
        "signs": {value: sign._asdict() for value, sign in SIGNS.items()},
        "dashes": {status.name.lower(): line.dashes for status, line in LINES.items()},
        "arcs": _columns(found, arcs),
        "arrows": np.c_[arcs.source, arcs.target, signs(arcs)].tolist(),
        "explanations": {
            row: found.explain(found.nodes[source], found.nodes[target]).splitlines()
            for row, (source, target) in enumerate(ends)
            if small and (row < _EXPLAINED or (source, target) in drawn)
        },
    }
    markup = f'<div id="overview">{picture}</div>{bullets(remarks)}'
    return Section(_answer(found, arcs, names), markup, data)


def _answer(found: Discovery, arcs: PairTable, names: list[str]) -> str:
    if not len(arcs):
        return "No arc was found."
    counts = views.remarks(found)[0]
    directed = arcs.take(arcs.status != Status.UNDIRECTED)
    children = np.bincount(directed.source, minlength=len(names))
    hubs = [hub for hub in np.argsort(-children, kind="stable")[:_MOST_NAMED] if children[hub] > 1]
    if not hubs:
        return counts
    busiest = in_words(f"{names[hub]} ({counted(children[hub], 'arc')})" for hub in hubs[:3])
    answer = f"{counts} The busiest {'source is' if len(hubs) == 1 else 'sources are'} {busiest}."
    above = directed.take(np.isin(directed.target, hubs[0])).source[:_MOST_NAMED]
    if len(above):
        answer += f" Arcs lead to {names[hubs[0]]} from {in_words(names[node] for node in above)}."
    return answer


def _columns(found: Discovery, arcs: PairTable) -> list[Column]:
    numbers = {"effect": arcs.effect, "95% interval": arcs.low, "p-value": arcs.pvalue}
    made = [
        column(name, cells, numbers.get(name))
        for name, *cells in zip(views.HEADINGS, *views.cells(found, arcs), strict=True)
    ]
    for name in ("probability", "stability"):
        if (values := getattr(arcs, name)) is not None:
            made.append(shares(name, values))
    return [*made, column("evidence", (arcs.evidence_names[i] for i in arcs.evidence.tolist()))]
