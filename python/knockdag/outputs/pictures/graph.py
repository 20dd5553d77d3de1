"""The graph, drawn in layers."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from knockdag.outputs.pictures.canvas import LITERAL, label, new_figure
from knockdag.outputs.pictures.layout import NODE_HEIGHT, Route, layered
from knockdag.outputs.pictures.scene import Arrow, Scene, scene_of
from knockdag.outputs.styles import INK, LINES, MUTED, NODE_FILL, SIGNS, TARGET_FILL
from knockdag.results import Discovery, Status
from knockdag.support.labels import Node

_FONT_SIZE = 9.5
_LINE_WIDTH = 1.2
_MARGIN = 14.0
_LEGEND_WIDTH = 105.0
_LONGEST_SIDE = 1600.0
# An error is a band behind its arc. The three differ in lightness or width as well as in hue.
_BANDS = {"extra": ("#f0e442", 6.0), "reversed": ("#e0a6c6", 6.0), "missing": ("#c3c9d0", 3.5)}


class _Label(Text):
    """Text whose size is in the units of the layout, so that it fits its box at any zoom."""

    def draw(self, renderer: RendererBase) -> None:
        (_, bottom), (_, top) = self.get_transform().transform([(0, 0), (0, _FONT_SIZE)])
        self.get_fontproperties().set_size((top - bottom) / renderer.points_to_pixels(1.0))
        super().draw(renderer)


def plot_graph(
    found: Discovery,
    *,
    truth: object = None,
    node: Node | None = None,
    steps: int = 1,
    max_arcs: int = 250,
    ax: Axes | None = None,
    managed: bool = True,
) -> Axes:
    scene = scene_of(found, truth, node, steps, max_arcs)
    labels = {place: label(name) for place, name in scene.names.items()}
    widths = {place: max(_text_width(text, _FONT_SIZE) + 13, 26) for place, text in labels.items()}
    ends = [
        (arrow.source, arrow.target, arrow.status != Status.UNDIRECTED) for arrow in scene.arrows
    ]
    layout = layered(widths, ends, np.array((4, 3) if ax is None else ax.bbox.size))
    size = layout.size + 8
    keys = _legend_keys(scene)
    if ax is None:
        ax = _fitting_axes(size, scene, len(keys), managed)
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    scale = min((room / size).min(), 1.5)
    span = room / scale
    ax.set_xlim(layout.size[0] / 2 - span[0] / 2, layout.size[0] / 2 + span[0] / 2)
    ax.set_ylim(layout.size[1] / 2 - span[1] / 2, layout.size[1] / 2 + span[1] / 2)
    ax.set_aspect("equal")
    ax.set_axis_off()
    for arrow, route in zip(scene.arrows, layout.routes, strict=True):
        _draw_arrow(ax, arrow, route, scale)
    for place, centre in layout.centres.items():
        _draw_node(ax, scene, place, labels[place], centre, widths[place], scale)
    _draw_titles(ax, scene)
    if keys:
        where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        ax.legend(
            handles=keys, frameon=False, fontsize=8.5, handlelength=2.8, labelcolor=INK, **where
        )
    return ax


def _text_width(text: str, size: float) -> float:
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _fitting_axes(size: np.ndarray, scene: Scene, nkeys: int, managed: bool) -> Axes:
    width, height = size * min(1.25, max(1, 360 / size.max()), _LONGEST_SIDE / size.max())
    titles = [_text_width(scene.title, 12.5), *(_text_width(text, 9) for text in scene.captions)]
    width, height = max(width, max(titles) - _LEGEND_WIDTH), max(height, 13.5 * nkeys + 10)
    page = width + _LEGEND_WIDTH + 2 * _MARGIN, height + 2 * _MARGIN + 22 + 13 * len(scene.captions)
    figure = new_figure(page[0] / 72, page[1] / 72, managed=managed, layout="none")
    return figure.add_axes(
        (_MARGIN / page[0], _MARGIN / page[1], width / page[0], height / page[1])
    )


def _draw_titles(ax: Axes, scene: Scene) -> None:
    pad = 10 + 13 * len(scene.captions)
    ax.set_title(
        scene.title, loc="left", y=1, pad=pad, size=11, weight="bold", color=INK, **LITERAL
    )
    for line, caption in enumerate(reversed(scene.captions)):
        where: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate(caption, (0, 1), (0, 9 + 13 * line), size=9, color=MUTED, **where, **LITERAL)


def _draw_node(
    ax: Axes, scene: Scene, place: int, name: str, centre: np.ndarray, width: float, scale: float
) -> None:
    focus, unmeasured = place == scene.focus, place in scene.unmeasured
    marked = place in scene.targeted
    box = FancyBboxPatch(
        (centre[0] - width / 2, centre[1] - NODE_HEIGHT / 2),
        width,
        NODE_HEIGHT,
        "round,pad=0,rounding_size=6",
        facecolor=INK if focus else TARGET_FILL if marked else NODE_FILL,
        edgecolor=INK if focus or marked else MUTED,
        linewidth=(1.5 if marked else 0.8) * scale,
        linestyle=(0, (3, 2)) if unmeasured else "solid",
    )
    text = _Label(
        centre[0],
        centre[1],
        name,
        color="white" if focus else INK,
        ha="center",
        va="center_baseline",
        **LITERAL,
    )
    for artist, kind in ((box, "node"), (text, "label")):
        artist.set(gid=f"{kind}-{place}", zorder=4, in_layout=False)
        ax.add_artist(artist)


def _draw_arrow(ax: Axes, arrow: Arrow, route: Route, scale: float) -> None:
    curve, missed = route.curve, arrow.status == Status.ABSENT
    sign = SIGNS[arrow.sign]
    head = None
    path = Path(curve, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1))
    if route.tip is not None:
        along = route.tip - curve[-1]
        across = np.array([-along[1], along[0]]) / max(np.hypot(*along), 1e-9)
        if sign.head == "tee":
            near, far = curve[-1] + 0.6 * along, curve[-1] + 0.8 * along
            head = [
                near + 3.8 * across,
                far + 3.8 * across,
                far - 3.8 * across,
                near - 3.8 * across,
            ]
            path = Path([*curve, near], [*path.codes, Path.LINETO])  # type: ignore[misc]
        else:
            across *= 4.2 if missed else 2.7
            head = [route.tip, curve[-1] + across, curve[-1] - across]
    colour, parts = sign.colour, list[Patch]()
    if arrow.error:
        band, width = _BANDS[arrow.error]
        parts.append(PathPatch(path, fill=False, color=band, linewidth=width * scale, zorder=1))
        colour = band if missed else colour
    if not missed:
        style: dict[str, Any] = {
            "linewidth": _LINE_WIDTH * scale,
            "linestyle": _dashes(arrow.status),
        }
        parts.append(PathPatch(path, fill=False, color=colour, zorder=2, **style))
    if head is not None:
        fill = "white" if sign.head == "empty" and not missed else colour
        parts.append(
            Polygon(head, facecolor=fill, edgecolor=colour, linewidth=0.7 * scale, zorder=3)
        )
    for number, part in enumerate(parts):
        part.set(in_layout=False, gid=f"arc-{arrow.source}-{arrow.target}-{number}")
        ax.add_artist(part)


def _dashes(status: Status) -> Any:
    return (0, LINES[status].dashes) if LINES[status].dashes else "solid"


def _legend_keys(scene: Scene) -> list[Artist]:
    """A key for each style that the picture uses."""
    found = [arrow for arrow in scene.arrows if arrow.status != Status.ABSENT]
    keys: list[Artist] = [
        Line2D([], [], color=INK, lw=_LINE_WIDTH, ls=_dashes(status), label=status.name.lower())
        for status in LINES
        if any(arrow.status == status for arrow in found)
    ]
    for value, sign in SIGNS.items():
        if any(arrow.sign == value for arrow in found):
            key = Line2D([], [], color=sign.colour, lw=_LINE_WIDTH, label=sign.name, markersize=6)
            key.set(
                marker="|" if sign.head == "tee" else ">", markeredgewidth=1.8 if value < 0 else 0.8
            )
            key.set(markerfacecolor="white" if sign.head == "empty" else sign.colour)
            keys.append(key)
    for error, (colour, width) in _BANDS.items():
        if any(arrow.error == error for arrow in scene.arrows):
            keys.append(Line2D([], [], color=colour, lw=width, solid_capstyle="butt", label=error))
    if scene.targeted:
        keys.append(Patch(fc=TARGET_FILL, ec=INK, lw=1.5, label="targeted"))
    if scene.unmeasured:
        keys.append(Patch(fc="white", ec=MUTED, lw=0.8, ls=(0, (3, 2)), label="not measured"))
    return keys
