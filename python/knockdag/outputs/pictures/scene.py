"""What a picture of the graph shows: which nodes and arcs, and what its titles say."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from knockdag.outputs.styles import drawn_arcs, signs
from knockdag.results import Discovery, Status, compare
from knockdag.results.nodes import targeted
from knockdag.results.views import headline
from knockdag.support.checks import whole_number
from knockdag.support.labels import Node, NodeIndex
from knockdag.support.wording import counted, display_names

_MOST_LONE_NODES = 8
_ARCS_PER_NEIGHBOUR = 8
_FIRST_LOOK = 60  # The most arcs in an excerpt of a large graph, which should be easy to read.
_MOST_LEAVES = 8  # That one source may bring into an excerpt, so that no hub fills it.
_SURENESS_STEP = 0.05  # Probabilities that are closer than this count as equally sure.


class Arrow(NamedTuple):
    """An arc as it is drawn."""

    source: int
    target: int
    status: Status  # ABSENT for a true arc that was missed.
    sign: int
    error: str | None
    probability: float = 0.0


class Scene(NamedTuple):
    names: dict[int, str]  # Of the nodes that are shown, by place in `Discovery.nodes`.
    arrows: list[Arrow]
    focus: int | None
    unmeasured: set[int]
    targeted: set[int]  # Empty if every node was, as a mark would then say nothing.
    title: str
    captions: list[str]


def scene_of(
    found: Discovery, truth: object, node: Node | None, steps: int, max_arcs: int
) -> Scene:
    whole_number("steps", steps, 1)
    whole_number("max_arcs", max_arcs, 1)
    index = NodeIndex(found.nodes)
    focus = None if node is None else index[node]
    arrows, captions = _arrows(found, truth, index)
    names, total = display_names(tuple(index)), len(arrows)
    degree = Counter(end for arrow in arrows for end in arrow[:2])
    perturbed = np.append(targeted(found), np.zeros(len(names) - len(found.nodes), bool))
    if focus is None and total > max_arcs:
        arrows = _outwards(arrows, perturbed, min(max_arcs, _FIRST_LOOK))
        shown = {end for arrow in arrows for end in arrow[:2]}
        start = ", from the targeted nodes outwards" if perturbed.any() else ""
        captions.append(f"Shown: {len(arrows):,} sure arcs of {total:,}{start}")
    elif focus is None:
        lone = len(names) - len(degree)
        shown = set(range(len(names))) if lone <= _MOST_LONE_NODES else set(degree)
        if lone > _MOST_LONE_NODES:
            captions.append(f"Not shown: {counted(lone, 'node')} without arcs")
    else:
        most = max(max_arcs // _ARCS_PER_NEIGHBOUR, min(max_arcs, 10))
        shown, arrows, whole = _neighbourhood(arrows, focus, steps, most, max_arcs)
        part = "neighbourhood" if whole else "strongest arcs in the neighbourhood"
        captions.append(f"Shown: the {part} of {names[focus]} ({len(arrows):,} of {total:,} arcs)")
    unmeasured = shown & set(range(found.nmeasured, len(found.nodes)))
    names_shown = {place: names[place] for place in sorted(shown, key=names.__getitem__)}
    marked = set() if perturbed.all() else {place for place in shown if perturbed[place]}
    return Scene(names_shown, arrows, focus, unmeasured, marked, headline(found), captions)


def _arrows(found: Discovery, truth: object, index: NodeIndex) -> tuple[list[Arrow], list[str]]:
    """The arrows from the strongest to the weakest. Nodes that only `truth` has join `index`."""
    errors, missing, captions = {}, [], []
    if truth is not None:
        score = compare(found, truth)
        errors = dict.fromkeys(score.extra, "extra") | dict.fromkeys(score.reversed, "reversed")
        for arc in sorted(score.missing, key=str):
            source, target = (index.setdefault(end, len(index)) for end in arc)
            missing.append(Arrow(source, target, Status.ABSENT, 0, "missing"))
        captions.append(f"Against the true graph: {score}")
    arcs = drawn_arcs(found.arc_table)
    chances = np.ones(len(arcs)) if arcs.probability is None else np.nan_to_num(arcs.probability)
    columns = arcs.source, arcs.target, arcs.status, signs(arcs), chances
    nodes = found.nodes
    arrows = [
        Arrow(tail, head, Status(status), sign, errors.get((nodes[tail], nodes[head])), chance)
        for tail, head, status, sign, chance in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return arrows + missing, captions


def _outwards(arrows: list[Arrow], perturbed: np.ndarray, most: int) -> list[Arrow]:
    """Grow an excerpt from the perturbed nodes, an arrow at a time.

    The surest arrow comes first. Of equally sure ones, the first are those out of a perturbed node,
    then those that join the excerpt, then those into a perturbed node.
    """
    source, target = np.array([arrow[:2] for arrow in arrows]).T
    doubt = np.floor((1 - np.array([arrow.probability for arrow in arrows])) / _SURENESS_STEP)
    shown, leaves = np.zeros(len(perturbed), bool), np.zeros(len(perturbed), int)
    left = np.ones(len(arrows), bool)
    for _ in range(most):
        leaf = ~shown[target] & ~(perturbed[target] & ~perturbed.all())
        keys = (
            ~perturbed[target],
            ~(shown[source] | shown[target]),
            ~perturbed[source],
            doubt,
            leaf & (leaves[source] >= _MOST_LEAVES),
            ~(perturbed | shown)[source],
            ~left,
        )
        best = np.lexsort(keys)[0]
        leaves[source[best]] += leaf[best]
        left[best], shown[[source[best], target[best]]] = False, True
    return [arrow for arrow, out in zip(arrows, left, strict=True) if not out]


def _neighbourhood(
    arrows: list[Arrow], focus: int, steps: int, most: int, max_arcs: int
) -> tuple[set[int], list[Arrow], bool]:
    """Up to `most` nodes near the focus, the arrows among them, and whether that is all of them."""
    shown, tree, whole = {focus}, list[Arrow](), True
    for _ in range(steps):
        reached = set(shown)
        for arrow in arrows:
            if (arrow.source in reached) != (arrow.target in reached) and not shown >= set(
                arrow[:2]
            ):
                if len(tree) == most:
                    whole = False
                    break
                shown.update(arrow[:2])
                tree.append(arrow)
        if shown == reached:
            break
    among = [arrow for arrow in arrows if arrow.source in shown and arrow.target in shown]
    among.sort(key=lambda arrow: arrow not in tree)
    return shown, among[:max_arcs], whole and len(among) <= max_arcs
