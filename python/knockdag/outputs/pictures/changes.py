"""A heat map of what each intervention changed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize, SymLogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.sparse.csgraph import connected_components

from knockdag.changes import compare_regimes
from knockdag.effects import observed
from knockdag.outputs.pictures.canvas import LITERAL, new_figure, shortened
from knockdag.outputs.styles import FAINT, INK
from knockdag.results import Discovery, Status
from knockdag.screen import CONTROL, Regime
from knockdag.support.checks import InputError
from knockdag.support.labels import Node, NodeIndex
from knockdag.support.wording import counted, display_names, joined, printable

_MOST_SHOWN = 60
_MOST_ASKED = 250
_CELL = 0.17  # Inches.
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
    regimes = regimes[:_MOST_ASKED]
    if not regimes or not columns:
        raise InputError("there are no changes to draw; choose a targeted node and a measured one")

    changes = compare_regimes(observed(screen), [CONTROL] * len(regimes), regimes)
    values = changes.z[:, columns]
    if screen.exact:
        values = np.where(values == 0, 0, changes.difference[:, columns])
    unsigned = np.array([found.nodes[column] in screen.categories for column in columns])
    values = np.where(unsigned, abs(values), values)
    if ax is None:
        size = max(_CELL * len(columns), 2.5) + 3.2, max(_CELL * len(regimes), 2) + 2
        ax = new_figure(*size, managed=managed, layout="compressed").add_subplot()
    _draw_cells(ax, values, screen.exact)

    labels = [found.nodes[column] for column in columns]
    own = np.array([[label in regime for label in labels] for regime in regimes])
    arc = np.array(
        [[any((n, to) in found.arcs for n in regime) for to in labels] for regime in regimes]
    )
    keys = _draw_marks(ax, own, arc & ~own)
    if np.isnan(values).any():
        keys.append(Patch(color=FAINT, label="could not be tested"))
    ax.legend(
        handles=keys,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize=8.5,
        borderpad=0,
        handletextpad=0.2,
    )
    names = display_names(found.nodes)
    across = [
        shortened(names[j]) + "*" * mark for j, mark in zip(columns, unsigned.tolist(), strict=True)
    ]
    turn = 90 if max(map(len, across)) > 2 else 0
    ax.set_xticks(range(len(columns)), across, rotation=turn, size=8, **LITERAL)
    down = [joined(regime) for regime in regimes]
    if len(set(down)) < len(down):  # The settings tell the rows apart.
        down = [repr(regime).removeprefix("do(")[:-1] for regime in regimes]
    down = [shortened(printable(label)) for label in down]
    ax.set_yticks(range(len(regimes)), down, size=8, **LITERAL)
    remark = "\n* Categories: a change has a size and no sign." * bool(unsigned.any())
    ax.set_xlabel(_axis_label("measured node", len(columns), len(screen.nodes)) + remark, size=9)
    ax.set_ylabel(_axis_label("intervention", len(regimes), len(treated)), size=9)
    ax.set_title("Changes from the control", loc="left", pad=22, size=11, weight="bold", color=INK)
    return ax


def _treatments(regimes: Sequence[Regime]) -> list[Regime]:
    """The regimes with one target if there are any, less those that only held it for a contrast."""
    single = [regime for regime in regimes if len(regime) == 1]
    bases = {regime.without(node) for regime in regimes if len(regime) == 2 for node in regime}
    first = {regime.targets: regime for regime in reversed(single)}
    moving = [regime for regime in single if regime not in bases or first[regime.targets] == regime]
    return moving or [regime for regime in regimes if regime]


def _axis_label(noun: str, shown: int, total: int) -> str:
    return f"{noun}s, causes first" if shown == total else f"{shown} of {counted(total, noun)}"


def _chosen(
    found: Discovery,
    index: NodeIndex,
    nodes: Iterable[Node] | None,
    targeted: np.ndarray,
) -> tuple[set[int], list[int]]:
    """The targets that get a row, and the nodes that get a column."""
    if nodes is not None:
        places = {index[node] for node in ([nodes] if isinstance(nodes, str) else nodes)}
        if len(places) > _MOST_ASKED:
            raise InputError(
                f"{len(places):,} nodes would be unreadable; give at most {_MOST_ASKED}"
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


def _draw_cells(ax: Axes, values: np.ndarray, exact: bool) -> None:
    # Not the colours of the arcs: knocking out a node lowers what it raises.
    colours = colormaps["PRGn"]
    if exact:
        largest = np.abs(np.nan_to_num(values)).max() or 1.0
        norm: Normalize = SymLogNorm(largest / 30, vmin=-largest, vmax=largest)
    else:
        shades = colours(np.linspace(0.06, 0.94, 2 * len(_Z_STEPS) + 1))
        shades[len(_Z_STEPS)] = 1
        colours = ListedColormap(shades)
        norm = BoundaryNorm(np.r_[-_Z_STEPS[::-1], _Z_STEPS], colours.N, extend="both")
    edges = (np.arange(length + 1) - 0.5 for length in values.shape[::-1])
    cells = ax.pcolormesh(
        *edges,
        values,
        cmap=colours.with_extremes(bad=FAINT),
        norm=norm,
        edgecolors="#eef1f4",
        lw=0.3,
    )
    ax.set_aspect("equal")
    ax.set_ylim(len(values) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_color(FAINT)
    bar = ax.figure.colorbar(
        cells, ax=ax, shrink=min(1, 20 / len(values)), aspect=18, pad=0.02, format="%g"
    )
    bar.set_label("change in the mean" + ("" if exact else " (z-score)"), size=9)
    bar.ax.tick_params(labelsize=8)
    bar.outline.set_edgecolor(FAINT)


def _draw_marks(ax: Axes, own: np.ndarray, arc: np.ndarray) -> list[Line2D | Patch]:
    keys: list[Line2D | Patch] = []
    for cells, marker, size, label in ((arc, "o", 4.5, "arc"), (own, "X", 7, "targeted")):
        rows, columns = np.nonzero(cells)
        keys += ax.plot(columns, rows, marker, ms=size, mfc=INK, mec="white", mew=0.7, label=label)
    return keys
