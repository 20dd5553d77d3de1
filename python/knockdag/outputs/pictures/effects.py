"""A heat map of what each perturbation did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.cluster import hierarchy

from knockdag.effects import Effects
from knockdag.effects.table import LEVEL
from knockdag.outputs.pictures.canvas import LITERAL, new_figure, shortened
from knockdag.outputs.styles import FAINT, INK
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed
from knockdag.support.wording import counted, printable

_MOST_ROWS, _MOST_COLUMNS, _MOST_ASKED = 40, 60, 250
_CELL = 0.17  # Inches.


def plot_effects(
    effects: Effects,
    sources: Iterable[Node] | None = None,
    variables: Iterable[Node] | None = None,
    *,
    ax: Axes | None = None,
    managed: bool = True,
) -> Axes:
    if not effects.sources:
        raise InputError("there are no effects to draw; give a screen with some perturbed rows")
    changed = effects.qvalue < LEVEL
    strength = np.nan_to_num(abs(effects.statistic), posinf=1e3).clip(0, 30) * (0.01 + changed)
    rows = _chosen(effects.sources, sources, strength.sum(axis=1), _MOST_ROWS)
    columns = _chosen(effects.variables, variables, strength[rows].sum(axis=0), _MOST_COLUMNS)
    # Differences come in each variable's own unit, so one colour scale needs a common one.
    unit, scale = np.ones(len(columns)), "log fold change"
    if not effects.is_log[columns].all():
        unit, scale = np.sqrt(effects.variance[columns]), "change, in standard deviations"
        if not unit.all():
            unit, scale = np.ones(len(columns)), "change"
    values = effects.effect[np.ix_(rows, columns)] / unit
    seen = changed[np.ix_(rows, columns)]
    pattern = np.nan_to_num(values) * (0.2 + seen)
    down = np.arange(len(rows)) if sources is not None else _clustered(pattern)
    across = np.arange(len(columns)) if variables is not None else _clustered(pattern.T)
    rows, columns = rows[down], columns[across]
    values, seen = values[np.ix_(down, across)], seen[np.ix_(down, across)]

    if ax is None:
        size = max(_CELL * len(columns), 2.5) + 3.2, max(_CELL * len(rows), 2) + 2
        ax = new_figure(*size, managed=managed, layout="compressed").add_subplot()
    _draw_cells(ax, values, seen, scale)
    names = [effects.variables[column] for column in columns]
    own = np.array([[name in effects.regimes[row] for name in names] for row in rows])
    _draw_marks(ax, seen & ~own, own, untold=bool(np.isnan(values).any()))
    across_labels = [shortened(printable(str(name))) for name in names]
    turn = 90 if max(map(len, across_labels)) > 2 else 0
    ax.set_xticks(range(len(columns)), across_labels, rotation=turn, size=8, **LITERAL)
    labels = effects.labels
    down_labels = [shortened(printable(labels[row])) for row in rows]
    ax.set_yticks(range(len(rows)), down_labels, size=8, **LITERAL)
    kind = "perturbation" if effects.guides is None else "guide"
    ax.set_xlabel(_share(len(columns), len(effects.variables), "variable"), size=9)
    ax.set_ylabel(_share(len(rows), len(effects.sources), kind), size=9)
    ax.set_title(f"What each {kind} did", loc="left", pad=22, size=11, weight="bold", color=INK)
    return ax


def _chosen(
    names: Sequence[Node], asked: Iterable[Node] | None, strength: np.ndarray, most: int
) -> np.ndarray:
    if asked is None:
        return np.sort(np.argsort(-strength, kind="stable")[:most])
    single = isinstance(asked, str) or not isinstance(asked, Iterable)
    asked = list(dict.fromkeys([asked] if single else asked))
    if unknown := [name for name in asked if name not in names]:
        raise InputError(f"the table has no {listed(unknown)}; choose among {listed(names)}")
    places = [place for name in asked for place, other in enumerate(names) if other == name]
    if not 0 < len(places) <= _MOST_ASKED:
        raise InputError(f"cannot draw {len(places):,} rows or columns; give 1 to {_MOST_ASKED}")
    return np.array(places)


def _clustered(values: np.ndarray) -> np.ndarray:
    """An order of the rows in which similar ones are neighbours."""
    if len(values) < 3:
        return np.arange(len(values))
    return hierarchy.leaves_list(hierarchy.linkage(np.tanh(values), "ward", optimal_ordering=True))


def _share(shown: int, total: int, noun: str) -> str:
    return f"{noun}s" if shown == total else f"{shown} of {counted(total, noun)}"


def _draw_cells(ax: Axes, values: np.ndarray, seen: np.ndarray, scale: str) -> None:
    sizes = np.nan_to_num(abs(values))
    # A few knockouts of their own target would otherwise wash out all the rest.
    limit = (np.quantile(sizes[seen], 0.9) if seen.any() else 2 * sizes.max()) or 1.0
    cells = ax.pcolormesh(
        *(np.arange(length + 1) - 0.5 for length in values.shape[::-1]),
        values,
        cmap=colormaps["PRGn"].with_extremes(bad=FAINT),
        vmin=-limit,
        vmax=limit,
        edgecolors="#eef1f4",
        lw=0.3,
    )
    ax.set(aspect="equal", ylim=(len(values) - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_color(FAINT)
    shrink = min(1, 20 / len(values))
    bar = ax.figure.colorbar(cells, ax=ax, shrink=shrink, aspect=18, pad=0.02, extend="both")
    bar.set_label(scale, size=9)
    bar.ax.tick_params(labelsize=8)
    bar.outline.set_edgecolor(FAINT)


def _draw_marks(ax: Axes, seen: np.ndarray, own: np.ndarray, *, untold: bool) -> None:
    keys: list[Line2D | Patch] = []
    for cells, marker, size, label in ((seen, "o", 4, f"q < {LEVEL}"), (own, "X", 7, "targeted")):
        rows, columns = np.nonzero(cells)
        keys += ax.plot(columns, rows, marker, ms=size, mfc=INK, mec="white", mew=0.7, label=label)
    keys += [Patch(color=FAINT, label="unknown")] * untold
    style = {"frameon": False, "fontsize": 8.5, "borderpad": 0, "handletextpad": 0.2}
    ax.legend(handles=keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **style)
