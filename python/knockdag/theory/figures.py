"""The figures of `knockdag reproduce`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from knockdag.outputs.pictures.canvas import new_figure
from knockdag.outputs.styles import FAINT, INK, MUTED
from knockdag.theory import study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Okabe and Ito's colours, each with a marker and a line of its own.
_LOOKS = [
    ("#0072b2", "o", "-"),
    ("#d55e00", "s", "--"),
    ("#009e73", "^", ":"),
    ("#cc79a7", "D", "-."),
]
_METHODS = [study.PUBLISHED, study.SAME_TOTAL, study.DEFAULTS, study.SAME_CONTROL]
_KINDS = {
    "IA": "IA faithfulness",
    "CI": "CI faithfulness",
    "intervention": "intervention faithfulness",
}


def figure_1(table: pd.DataFrame) -> Axes:
    """Precision against k, when Order-PC has as many rows as k-RIC."""
    axes = new_figure(6, 4, managed=False, layout="constrained").subplots()
    _against_k(axes, table, "precision", [study.PUBLISHED, study.SAME_TOTAL])
    axes.set_title("Precision on the same number of rows, with 95% intervals", fontsize=11)
    axes.legend(frameon=False, loc="lower right")
    return axes


def figure_2(table: pd.DataFrame) -> Axes:
    """Precision and recall against k, with a row for each of Order-PC's budgets."""
    figure = new_figure(9.5, 6.8, managed=False, layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="col")
    budgets = {
        study.SAME_TOTAL: "(a) Order-PC has as many rows as the published k-RIC draws",
        study.SAME_CONTROL: "(b) Order-PC has as many rows as k-RIC's control",
    }
    for row, (peer, title) in zip(grid, budgets.items(), strict=True):
        for axes, measure in zip(row, ("precision", "recall"), strict=True):
            _against_k(axes, table, measure, [study.PUBLISHED, study.DEFAULTS, peer])
        row[0].set_title(title, loc="left", fontsize=10)
        row[0].legend(frameon=False, loc="lower right")
    for axes in grid[0]:
        axes.set_xlabel("")
    figure.suptitle("Precision and recall, with 95% intervals", fontsize=12)
    return grid[0, 0]


def volume_figure(table: pd.DataFrame, nnodes: int, narcs: int) -> Axes:
    """The share of weights that violate each kind of faithfulness, against λ."""
    figure = new_figure(7, 4.6, managed=False, layout="constrained")
    axes = figure.subplots()
    for (kind, label), (colour, _, line) in zip(_KINDS.items(), _LOOKS, strict=False):
        rows = table[table.kind == kind]
        axes.plot(rows.strength, rows.share, color=colour, linestyle=line, linewidth=2, label=label)
        axes.fill_between(rows.strength, rows.low, rows.high, color=colour, alpha=0.2, linewidth=0)
    marks = table.strength.unique()[::2]
    formula = f"$1 - (1 - \\lambda)^{{{narcs}}}$"
    axes.plot(marks, 1 - (1 - marks) ** narcs, "o", color=INK, markersize=3, label=formula)
    axes.set(xscale="log", xlabel="λ", ylabel="share of weights that are not λ-strong faithful")
    axes.set_title(f"Violations on a DAG of {nnodes} nodes and {narcs} arcs", fontsize=11)
    figure.legend(frameon=False, loc="outside lower center", ncols=4, fontsize=9)
    _tidy(axes)
    return axes


def _against_k(axes: Axes, table: pd.DataFrame, measure: str, methods: list[str]) -> None:
    for method in methods:
        rows, (colour, marker, line) = table[table.method == method], _LOOKS[_METHODS.index(method)]
        axes.plot(rows.k, rows[measure], color=colour, marker=marker, linestyle=line, label=method)
        bounds = rows[f"{measure}_low"], rows[f"{measure}_high"]
        axes.fill_between(rows.k, *bounds, color=colour, alpha=0.18, linewidth=0)
    axes.set(xticks=table.k.unique(), xlabel="k, the most nodes set at once", ylabel=measure)
    _tidy(axes)


def _tidy(axes: Axes) -> None:
    axes.grid(color=FAINT, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(color=MUTED)
