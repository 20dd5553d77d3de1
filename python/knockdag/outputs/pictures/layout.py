"""Layered positions and curved arcs, from Graphviz. Lengths are in points."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pygraphviz

NODE_HEIGHT = 20.0

_GRAPHVIZ = threading.Lock()  # Graphviz keeps its state in globals.
_CROWDED = 300
_MOST_STRETCH = 1.6


class Route(NamedTuple):
    curve: np.ndarray  # The control points of a cubic Bézier spline.
    tip: np.ndarray | None  # Where the head ends, past the end of the curve.


class Layout(NamedTuple):
    size: np.ndarray
    centres: dict[int, np.ndarray]
    routes: list[Route]


def layered(
    widths: Mapping[int, float], arcs: Sequence[tuple[int, int, bool]], page: np.ndarray
) -> Layout:
    """Lay out nodes and (source, target, has a head) arcs, down or across: as best fits `page`."""
    with _GRAPHVIZ:
        tried = {way: _layout(widths, arcs, rankdir=way) for way in ("TB", "LR")}
        way, best = min(tried.items(), key=lambda item: (item[1].size / page).max())
        if best.size.max() < _CROWDED:
            return best
        # Spreading the nodes over the page's spare room keeps arcs and their heads apart.
        ratio = best.size[1] / best.size[0]
        wanted = np.clip(page[1] / page[0], ratio / _MOST_STRETCH, ratio * _MOST_STRETCH)
        return _layout(widths, arcs, rankdir=way, ratio=float(wanted))


def _layout(
    widths: Mapping[int, float], arcs: Sequence[tuple[int, int, bool]], **options: object
) -> Layout:
    graph = pygraphviz.AGraph(directed=True, strict=False, **options)
    crowding = min(len(arcs) / 250, 0.5)
    graph.graph_attr.update(nodesep=0.14, ranksep=0.4 + crowding, nslimit=50, mclimit=2)
    graph.node_attr.update(shape="box", style="rounded", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.7)
    for node, width in widths.items():
        graph.add_node(node, width=width / 72, height=NODE_HEIGHT / 72)
    for key, (source, target, headed) in enumerate(arcs):
        graph.add_edge(source, target, key=key, dir="forward" if headed else "none")
    graph.layout("dot")
    box = _points(graph.graph_attr["bb"]).reshape(2, 2)
    centres = {node: _points(graph.get_node(node).attr["pos"])[0] - box[0] for node in widths}
    routes = []
    for key, (source, target, headed) in enumerate(arcs):
        spline = graph.get_edge(source, target, key=key).attr["pos"]
        if spline:
            points = _points(spline.removeprefix("e,")) - box[0]
            routes.append(Route(points[1:], points[0]) if headed else Route(points, None))
        else:  # Graphviz found no way round the nodes.
            line = np.linspace(centres[source], centres[target], 5)
            routes.append(Route(line[:4], line[4] if headed else None))
    return Layout(box[1] - box[0], centres, routes)


def _points(text: str) -> np.ndarray:
    return np.array(text.replace(",", " ").split(), dtype=float).reshape(-1, 2)
