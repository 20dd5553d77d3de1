"""The experiments behind one arc."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from knockdag.outputs.pictures.canvas import LITERAL, new_figure, shortened
from knockdag.outputs.styles import FAINT, INK, MUTED
from knockdag.results import Discovery
from knockdag.results.contrasts import Contrast, contrasts
from knockdag.results.explanation import estimate, verdict
from knockdag.results.wording import in_words, printable, pvalue_text
from knockdag.screen import Screen
from knockdag.support.checks import InputError
from knockdag.support.labels import Node

_ROW = 0.42  # The gap between the two regimes of a contrast; contrasts are 1.2 apart.
_STEP = 1.2


def plot_evidence(found: Discovery, source: Node, target: Node) -> Figure:
    entry = found.entry(source, target)
    screen, seen = found.screen, contrasts(found, entry)
    if screen is None or not seen:
        raise InputError(
            f"no pair of experiments shows how {source!r} acts on {target!r}, so there is nothing "
            f"to draw; explain({source!r}, {target!r}) gives the evidence that there is"
        )
    figure = new_figure(8.4, 1.7 + 0.95 * len(seen), layout="constrained")
    levels, changes = figure.subplots(1, 2, width_ratios=(3, 2), gridspec_kw={"wspace": 0.08})
    name = shortened(printable(str(target)))
    _draw_levels(levels, screen, seen, screen.index[target])
    _draw_changes(changes, seen, screen.exact)
    spread = ("mean", "") if screen.exact else ("mean ± standard deviation", " ± 2 standard errors")
    batches = ", by batch" if len(screen.batches) > 1 else ""
    for ax, label in (
        (levels, f"{name}: {spread[0]}{batches}"),
        (changes, f"change in {name}{spread[1]}"),
    ):
        ax.set_xlabel(label, size=9, **LITERAL)
        ax.set_ylim(_STEP * (len(seen) - 0.5), -_STEP / 2)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.tick_params(labelsize=8.5, left=False)
        ax.locator_params(axis="x", nbins=5)
        for row in range(1, len(seen)):
            ax.axhline(_STEP * (row - 0.5), color=FAINT, lw=0.6)
    lines = [verdict(entry, source, target), *estimate(found, entry)]
    title = "\n".join(textwrap.fill(printable(line), 110) for line in lines)
    figure.suptitle(title, x=0.012, ha="left", size=10, color=INK, linespacing=1.5, **LITERAL)
    return figure


def _draw_levels(ax: Axes, screen: Screen, seen: list[Contrast], column: int) -> None:
    ticks, labels = [], []
    for row, contrast in enumerate(seen):
        for regime, side in ((contrast.base, -1), (contrast.moved, 1)):
            places = [place for place, group in enumerate(screen.groups) if group.regime == regime]
            moments = screen.moments(places)[:, column]
            moments = moments[moments.count > 0]
            centre = _STEP * row + side * _ROW / 2
            heights = centre + np.linspace(-0.2, 0.2, len(moments) + 2)[1:-1]  # One for each batch.
            colour = INK if side > 0 else MUTED
            spread = np.sqrt(moments.sample_variance)
            fill = colour if side > 0 else "white"
            ax.errorbar(
                moments.mean, heights, xerr=spread, fmt="o", ms=5, lw=1.2, color=colour, mfc=fill
            )
            rows = "" if screen.exact else f"  (n = {moments.count.sum():,.0f})"
            ticks.append(centre)
            labels.append(shortened(printable(repr(regime)), 44) + rows)
    ax.set_yticks(ticks, labels, **LITERAL)


def _draw_changes(ax: Axes, seen: list[Contrast], exact: bool) -> None:
    ax.axvline(0, color=MUTED, lw=0.7, ls=(0, (4, 3)))
    labels = []
    for row, contrast in enumerate(seen):
        change = contrast.target
        size = 0 if exact and change.pvalue > 0.5 else change.difference
        ax.errorbar(size, _STEP * row, xerr=2 * change.stderr, fmt="D", ms=4.5, lw=1.6, color=INK)
        held = shortened(in_words(sorted(contrast.held, key=str))) or "nothing"
        test = f"\np-value {pvalue_text(change.pvalue) or 'unknown'}"
        labels.append(f"{held} held{'' if exact else test}")
    ax.margins(x=0.12)
    ax.yaxis.tick_right()
    ax.set_yticks(_STEP * np.arange(len(seen)), labels, **LITERAL)
    ax.tick_params(right=False)
