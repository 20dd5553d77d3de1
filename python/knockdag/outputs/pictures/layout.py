"""Layered positions and curved arcs, from Graphviz. Lengths are in points."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pygraphviz

NODE_HEIGHT = 20.0

_GRAPHVIZ = threading.Lock()  # Graphviz keeps its state in globals.
_PAGE = np.array([4, 3])
_CROWDED = 500


class Route(NamedTuple):
    curve: np.ndarray  # The control points of a cubic Bézier spline.
    tip: np.ndarray | None  # Where the head ends, past the end of the curve.


class Layout(NamedTuple):
    size: np.ndarray
    centres: dict[int, np.ndarray]
    routes: list[Route]


def layered(widths: Mapping[int, float], links: Sequence[tuple[int, int, bool]]) -> Layout:
    """Lay out nodes and (source, target, has a head) links, down or across: whichever fits best."""
    with _GRAPHVIZ:
        down, across = (_layout(widths, links, rankdir=way) for way in ("TB", "LR"))
        # Arcs between crowded layers run almost along them, unless the layers are moved apart.
        if (down.size / _PAGE).max() <= (across.size / _PAGE).max():
            flat = down.size[0] > max(_CROWDED, 2 * down.size[1])
            return _layout(widths, links, rankdir="TB", ratio=0.5) if flat else down
        narrow = across.size[1] > max(_CROWDED, 2 * across.size[0])
        return _layout(widths, links, rankdir="LR", ratio=2) if narrow else across


def _layout(
    widths: Mapping[int, float], links: Sequence[tuple[int, int, bool]], **options: object
) -> Layout:
    graph = pygraphviz.AGraph(directed=True, strict=False, **options)
    crowding = min(len(links) / 250, 0.5)
    graph.graph_attr.update(nodesep=0.14, ranksep=0.4 + crowding, nslimit=50, mclimit=2)
    graph.node_attr.update(shape="box", style="rounded", fixedsize="true", label="")
    graph.edge_attr.update(arrowsize=0.7)
    for node, width in widths.items():
        graph.add_node(node, width=width / 72, height=NODE_HEIGHT / 72)
    for key, (source, target, headed) in enumerate(links):
        graph.add_edge(source, target, key=key, dir="forward" if headed else "none")
    graph.layout("dot")
    box = _points(graph.graph_attr["bb"]).reshape(2, 2)
    centres = {node: _points(graph.get_node(node).attr["pos"])[0] - box[0] for node in widths}
    routes = []
    for key, (source, target, headed) in enumerate(links):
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
