"""What a picture of the graph shows: which nodes and arcs, and what its titles say."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from knockdag.outputs.styles import drawn_arcs, signs
from knockdag.results import Discovery, Status, compare
from knockdag.results.views import headline
from knockdag.results.wording import counted, display_names
from knockdag.support.checks import whole_number
from knockdag.support.labels import Node, NodeIndex

_MOST_LONE_NODES = 8
_ARCS_PER_NEIGHBOUR = 8
_STRONGEST = 50  # The busiest node is sought among this many links.


class Link(NamedTuple):
    source: int
    target: int
    status: Status  # ABSENT for a true arc that was missed.
    sign: int
    error: str | None


class Scene(NamedTuple):
    names: dict[int, str]  # Of the nodes that are shown, by place in `Discovery.nodes`.
    links: list[Link]
    focus: int | None
    unmeasured: set[int]
    title: str
    captions: list[str]


def scene_of(
    found: Discovery, truth: object, node: Node | None, steps: int, max_arcs: int
) -> Scene:
    whole_number("steps", steps, 1)
    whole_number("max_arcs", max_arcs, 1)
    index = NodeIndex(found.nodes)
    focus = None if node is None else index[node]
    links, captions = _links(found, truth, index)
    names, total = display_names(tuple(index)), len(links)
    degree = Counter(end for link in links for end in link[:2])
    most = max(max_arcs // _ARCS_PER_NEIGHBOUR, min(max_arcs, 10))
    if focus is None and total > max_arcs:
        max_arcs = min(max_arcs, most * 3 // 2)  # A first look should be easy to read.
        strongest = Counter(end for link in links[:_STRONGEST] for end in link[:2])
        focus = max(strongest, key=lambda end: (strongest[end], degree[end]))
    if focus is None:
        lone = len(names) - len(degree)
        shown = set(range(len(names))) if lone <= _MOST_LONE_NODES else set(degree)
        if lone > _MOST_LONE_NODES:
            captions.append(f"Not shown: {counted(lone, 'node')} without arcs")
    else:
        shown, links, whole = _neighbourhood(links, focus, steps, most, max_arcs)
        part = "neighbourhood" if whole else "strongest links in the neighbourhood"
        captions.append(f"Shown: the {part} of {names[focus]} ({len(links):,} of {total:,} links)")
    unmeasured = shown & set(range(found.nmeasured, len(found.nodes)))
    names_shown = {place: names[place] for place in sorted(shown, key=names.__getitem__)}
    return Scene(names_shown, links, focus, unmeasured, headline(found), captions)


def _links(found: Discovery, truth: object, index: NodeIndex) -> tuple[list[Link], list[str]]:
    """The links from the strongest to the weakest. Nodes that only `truth` has join `index`."""
    errors, missing, captions = {}, [], []
    if truth is not None:
        score = compare(found, truth)
        errors = dict.fromkeys(score.extra, "extra") | dict.fromkeys(score.reversed, "reversed")
        for arc in sorted(score.missing, key=str):
            source, target = (index.setdefault(end, len(index)) for end in arc)
            missing.append(Link(source, target, Status.ABSENT, 0, "missing"))
        captions.append(f"Against the true graph: {score}")
    arcs = drawn_arcs(found.arc_table)
    columns = (
        column.tolist() for column in (arcs.source, arcs.target, arcs.status, signs(found, arcs))
    )
    links = [
        Link(tail, head, Status(status), sign, errors.get((found.nodes[tail], found.nodes[head])))
        for tail, head, status, sign in zip(*columns, strict=True)
    ]
    return links + missing, captions


def _neighbourhood(
    links: list[Link], focus: int, steps: int, most: int, max_arcs: int
) -> tuple[set[int], list[Link], bool]:
    """Up to `most` nodes near the focus, the links among them, and whether that is all of them."""
    shown, tree, whole = {focus}, list[Link](), True
    for _ in range(steps):
        reached = set(shown)
        for link in links:
            if (link.source in reached) != (link.target in reached) and not shown >= set(link[:2]):
                if len(tree) == most:
                    whole = False
                    break
                shown.update(link[:2])
                tree.append(link)
        if shown == reached:
            break
    among = [link for link in links if link.source in shown and link.target in shown]
    among.sort(key=lambda link: link not in tree)
    return shown, among[:max_arcs], whole and len(among) <= max_arcs
