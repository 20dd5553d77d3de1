"""A heat map of what each intervention changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize, SymLogNorm
from scipy.sparse.csgraph import connected_components

from knockdag.changes import compare_regimes
from knockdag.effects import observed
from knockdag.outputs.pictures import heat_map
from knockdag.outputs.pictures.canvas import label
from knockdag.results import Discovery, Status
from knockdag.screen import CONTROL, Regime
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex
from knockdag.support.wording import display_names, joined

_MOST_SHOWN = 60
_ORDER = ", causes first"
_Z_STEPS = np.array([3, 5, 10, 20, 50])


def plot_changes(
    found: Discovery, nodes: Iterable[Node] | None, *, ax: Axes | None = None, managed: bool = True
) -> Axes:
    screen = found.screen
    if screen is None or CONTROL not in screen.regimes:
        raise InputError(
            f"this result of {found.method} has no screen with a control, so there are no changes "
            "to draw; use plot() for its graph"
        )
    index = NodeIndex(found.nodes)
    treated = _treatments(screen.regimes)
    targeted = np.unique([index[node] for regime in treated for node in regime]).astype(int)
    sources, columns = _chosen(found, index, nodes, targeted)
    rank = _causal_rank(found)
    columns = sorted(columns, key=rank.__getitem__)
    regimes = [regime for regime in treated if any(index[node] in sources for node in regime)]
    regimes.sort(key=lambda regime: (min(rank[index[node]] for node in regime), repr(regime)))
    regimes = regimes[: heat_map.MOST_ASKED]
    if not regimes or not columns:
        raise InputError("there are no changes to draw; choose a targeted node and a measured one")

    changes = compare_regimes(observed(screen), [CONTROL] * len(regimes), regimes)
    values = changes.z[:, columns]
    if screen.exact:
        values = np.where(values == 0, 0, changes.difference[:, columns])
    unsigned = np.array([found.nodes[column] in screen.categories for column in columns])
    values = np.where(unsigned, abs(values), values)
    ax = ax or heat_map.fitting_axes(values.shape, managed)
    scale = "change in the mean" + ("" if screen.exact else " (z-score)")
    heat_map.draw_cells(ax, values, *_colour_scale(values, screen.exact), scale, format="%g")

    measured = [found.nodes[column] for column in columns]
    own = np.array([[node in regime for node in measured] for regime in regimes])
    arc = np.array(
        [[any((n, to) in found.arcs for n in regime) for to in measured] for regime in regimes]
    )
    heat_map.draw_marks(ax, values, own, arc, "arc")
    names = display_names(found.nodes)
    across = [
        label(names[j]) + "*" * mark for j, mark in zip(columns, unsigned.tolist(), strict=True)
    ]
    down = [joined(regime) for regime in regimes]
    if len(set(down)) < len(down):  # The settings tell the rows apart.
        down = [repr(regime).removeprefix("do(")[:-1] for regime in regimes]
    heat_map.draw_names(ax, "Changes from the control", list(map(label, down)), across)
    remark = "\n* Categories: a change has a size and no sign." * bool(unsigned.any())
    shown = heat_map.axis_label("measured node", len(columns), len(screen.nodes), _ORDER)
    ax.set_xlabel(shown + remark, size=9)
    ax.set_ylabel(heat_map.axis_label("intervention", len(regimes), len(treated), _ORDER), size=9)
    return ax


def _treatments(regimes: Sequence[Regime]) -> list[Regime]:
    """The regimes with one target if there are any, less those that only held it for a contrast."""
    single = [regime for regime in regimes if len(regime) == 1]
    bases = {regime.without(node) for regime in regimes if len(regime) == 2 for node in regime}
    first = {regime.targets: regime for regime in reversed(single)}
    moving = [regime for regime in single if regime not in bases or first[regime.targets] == regime]
    return moving or [regime for regime in regimes if regime]


def _chosen(
    found: Discovery,
    index: NodeIndex,
    nodes: Iterable[Node] | None,
    targeted: np.ndarray,
) -> tuple[set[int], list[int]]:
    """The targets that get a row, and the nodes that get a column."""
    if nodes is not None:
        places = {index[node] for node in ([nodes] if isinstance(nodes, str) else nodes)}
        if len(places) > heat_map.MOST_ASKED:
            raise InputError(
                f"{len(places):,} nodes would be unreadable; give at most {heat_map.MOST_ASKED}"
            )
        return places, [place for place in places if place < found.nmeasured]
    arcs = found.arc_table
    # Nodes are taken in the order in which the ranked arcs first name them.
    ends = np.c_[arcs.source, arcs.target]
    ranked = np.r_[
        ends[np.isin(arcs.source, targeted)].ravel(), ends.ravel(), : len(index)
    ].tolist()
    has_row = set(targeted.tolist())
    sources = [node for node in dict.fromkeys(ranked) if node in has_row][:_MOST_SHOWN]
    columns = [node for node in dict.fromkeys(ranked) if node < found.nmeasured][:_MOST_SHOWN]
    return set(sources), columns


def _causal_rank(found: Discovery) -> dict[int, int]:
    import networkx as nx

    arcs = found.arc_table
    arcs = arcs.take(arcs.status != Status.UNDIRECTED)
    ngroups, group = connected_components(arcs.matrix(len(found.nodes)), connection="strong")
    between: nx.DiGraph = nx.empty_graph(ngroups, nx.DiGraph)
    ends = np.c_[group[arcs.source], group[arcs.target]].tolist()
    between.add_edges_from((tail, head) for tail, head in ends if tail != head)
    layer = {g: depth for depth, gs in enumerate(nx.topological_generations(between)) for g in gs}
    order = sorted(
        range(len(group)), key=lambda node: (layer[group[node]], not between[group[node]])
    )
    return {node: place for place, node in enumerate(order)}


def _colour_scale(values: np.ndarray, exact: bool) -> tuple[Colormap, Normalize]:
    if exact:
        largest = np.abs(np.nan_to_num(values)).max() or 1.0
        return heat_map.COLOURS, SymLogNorm(largest / 30, vmin=-largest, vmax=largest)
    shades = heat_map.COLOURS(np.linspace(0.06, 0.94, 2 * len(_Z_STEPS) + 1))
    shades[len(_Z_STEPS)] = 1
    steps = np.r_[-_Z_STEPS[::-1], _Z_STEPS]
    return ListedColormap(shades), BoundaryNorm(steps, len(shades), extend="both")
