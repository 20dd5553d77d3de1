"""A grid of changes, with a row for each intervention and a column for each variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from knockdag.outputs.pictures.canvas import LITERAL, new_figure
from knockdag.outputs.styles import FAINT, INK
from knockdag.support.wording import counted

# Not the colours of the arcs: knocking out a node lowers what it raises.
COLOURS = colormaps["PRGn"]
MOST_ASKED = 250  # Rows or columns.
_CELL = 0.17  # Inches.


def fitting_axes(shape: tuple[int, ...], managed: bool) -> Axes:
    nrows, ncolumns = shape
    size = max(_CELL * ncolumns, 2.5) + 3.2, max(_CELL * nrows, 2) + 2
    return new_figure(*size, managed=managed, layout="compressed").add_subplot()


def draw_cells(
    ax: Axes, values: np.ndarray, colours: Colormap, norm: Normalize, scale: str, **bar_style: Any
) -> None:
    """The cells, and a colour bar that is labelled `scale`."""
    cells = ax.pcolormesh(
        *(np.arange(length + 1) - 0.5 for length in values.shape[::-1]),
        values,
        cmap=colours.with_extremes(bad=FAINT),
        norm=norm,
        edgecolors="#eef1f4",
        lw=0.3,
    )
    ax.set(aspect="equal", ylim=(len(values) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_color(FAINT)
    shrink = min(1, 20 / len(values))
    bar = ax.figure.colorbar(cells, ax=ax, shrink=shrink, aspect=18, pad=0.02, **bar_style)
    bar.set_label(scale, size=9)
    bar.ax.tick_params(labelsize=8)
    bar.outline.set_edgecolor(FAINT)


def draw_marks(ax: Axes, values: np.ndarray, own: np.ndarray, dots: np.ndarray, dot: str) -> None:
    """A cross on each row's `own` targets, the `dots` that mean `dot`, and a legend."""
    keys: list[Line2D | Patch] = []
    for cells, marker, size, label in ((dots & ~own, "o", 4.5, dot), (own, "X", 7, "targeted")):
        rows, columns = np.nonzero(cells)
        keys += ax.plot(columns, rows, marker, ms=size, mfc=INK, mec="white", mew=0.7, label=label)
    if np.isnan(values).any():
        keys.append(Patch(color=FAINT, label="could not be tested"))
    style = {"frameon": False, "fontsize": 8.5, "borderpad": 0, "handletextpad": 0.2}
    ax.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **style)


def draw_names(ax: Axes, title: str, rows: Sequence[str], columns: Sequence[str]) -> None:
    turn = 90 if max(map(len, columns)) > 2 else 0
    ax.set_xticks(range(len(columns)), columns, rotation=turn, size=8, **LITERAL)
    ax.set_yticks(range(len(rows)), rows, size=8, **LITERAL)
    ax.set_title(title, loc="left", pad=22, size=11, weight="bold", color=INK)


def axis_label(noun: str, shown: int, total: int, order: str = "") -> str:
    return f"{noun}s{order}" if shown == total else f"{shown} of {counted(total, noun)}"
