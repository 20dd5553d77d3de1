"""A heat map of what each perturbation did."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from scipy.cluster import hierarchy

from knockdag.effects import Effects
from knockdag.effects.table import LEVEL
from knockdag.outputs.pictures import heat_map
from knockdag.outputs.pictures.canvas import label
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, listed

_MOST_ROWS, _MOST_COLUMNS = 40, 60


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

    ax = ax or heat_map.fitting_axes(values.shape, managed)
    sizes = np.nan_to_num(abs(values))
    # A few knockouts of their own target would otherwise wash out all the rest.
    limit = (np.quantile(sizes[seen], 0.9) if seen.any() else 2 * sizes.max()) or 1.0
    heat_map.draw_cells(
        ax, values, heat_map.COLOURS, Normalize(-limit, limit), scale, extend="both"
    )
    names = [effects.variables[column] for column in columns]
    own = np.array([[name in effects.regimes[row] for name in names] for row in rows])
    heat_map.draw_marks(ax, values, own, seen, f"q < {LEVEL}")
    kind, labels = "perturbation" if effects.guides is None else "guide", effects.labels
    heat_map.draw_names(
        ax, f"What each {kind} did", [label(labels[row]) for row in rows], list(map(label, names))
    )
    ax.set_xlabel(heat_map.axis_label("variable", len(columns), len(effects.variables)), size=9)
    ax.set_ylabel(heat_map.axis_label(kind, len(rows), len(effects.sources)), size=9)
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
    if not 0 < len(places) <= heat_map.MOST_ASKED:
        raise InputError(
            f"cannot draw {len(places):,} rows or columns; give 1 to {heat_map.MOST_ASKED}"
        )
    return np.array(places)


def _clustered(values: np.ndarray) -> np.ndarray:
    """An order of the rows in which similar ones are neighbours."""
    if len(values) < 3:
        return np.arange(len(values))
    return hierarchy.leaves_list(hierarchy.linkage(np.tanh(values), "ward", optimal_ordering=True))
