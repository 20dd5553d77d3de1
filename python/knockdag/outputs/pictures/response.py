"""The fitted curve or table of one arc."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from knockdag.outputs.pictures.canvas import LITERAL, label
from knockdag.outputs.styles import FAINT, INK
from knockdag.results import Discovery
from knockdag.support.labels import Node

if TYPE_CHECKING:
    import pandas as pd

_MOST_NUMBERED = 150  # Cells of a table.


def draw_response(
    ax: Axes, found: Discovery, table: pd.DataFrame, source: Node, target: Node
) -> None:
    named = found.families.get(source, "categorical") == "categorical"
    x = np.arange(len(table)) if named else table.index.to_numpy(float)
    if found.families[target] == "categorical":
        _draw_chances(ax, x, table, numbered=named and table.size <= _MOST_NUMBERED)
        what = f"chance of each category of {label(target)}"
    else:
        if named:
            ax.vlines(x, table.low, table.high, color=FAINT, lw=14)
            ax.set_xlim(-0.5, len(x) - 0.5)
        else:
            ax.fill_between(x, table.low, table.high, color=FAINT, lw=0)
        ax.plot(x, table["mean"], "o" if named else "-", color=INK)
        what = f"mean of {label(target)}, and the range of 80% of its values"
    if named:
        names = [label(level, 14) for level in table.index]
        slanted = sum(map(len, names)) > 70
        ax.set_xticks(x, names, rotation=45 * slanted, **LITERAL)
    ax.set_title(f"Fitted {what}; other parents vary as in the data", size=9, loc="left", **LITERAL)
    ax.set_xlabel(label(source), size=9, **LITERAL)
    ax.set_ylabel(label(target), size=9, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8.5)


def _draw_chances(ax: Axes, x: np.ndarray, table: pd.DataFrame, numbered: bool) -> None:
    chances, y = table.to_numpy().T, np.arange(table.shape[1])
    mesh = ax.pcolormesh(x, y, chances, cmap="Blues", vmin=0, shading="nearest")
    ax.set_yticks(y, [label(level, 18) for level in table.columns], **LITERAL)
    if not numbered:
        ax.figure.colorbar(mesh, ax=ax, pad=0.01).ax.tick_params(labelsize=8.5)
        return
    for (row, column), chance in np.ndenumerate(chances):
        colour = "white" if chance > 0.6 * chances.max() else INK
        ax.text(column, row, f"{chance:.2f}", ha="center", va="center", size=8.5, color=colour)
