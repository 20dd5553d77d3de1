"""The experiments behind one arc, and its fitted curve or table."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from knockdag.changes.categories import histograms
from knockdag.effects import observed
from knockdag.outputs.pictures.canvas import LITERAL, label, new_figure
from knockdag.outputs.pictures.response import draw_response
from knockdag.outputs.styles import FAINT, INK, MUTED, NODE_FILL
from knockdag.results import Discovery
from knockdag.results.contrasts import Contrast, contrasts, shown_as
from knockdag.results.explanation import estimate, response, verdict
from knockdag.screen import Moments, Screen
from knockdag.support.checks import InputError
from knockdag.support.labels import Node
from knockdag.support.wording import in_words, printable, pvalue_text

_ROW = 0.42  # The gap between the two regimes of a contrast; contrasts are 1.2 apart.
_STEP = 1.2


def plot_evidence(found: Discovery, source: Node, target: Node) -> Figure:
    entry = found.entry(source, target)
    screen, seen, fitted = found.screen, contrasts(found, entry), response(found, source, target)
    if screen is None or (not seen and fitted is None):
        raise InputError(
            f"no pair of experiments shows how {source!r} acts on {target!r}, so there is nothing "
            f"to draw; explain({source!r}, {target!r}) gives the evidence that there is"
        )
    heights = [2.9] * (fitted is not None) + [0.8 + 0.95 * len(seen)] * bool(seen)
    figure = new_figure(8.4, 0.9 + sum(heights), layout="constrained")
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    if fitted is not None:
        draw_response(parts[0].subplots(), found, fitted, source, target)
    if seen:
        levels, changes = parts[-1].subplots(
            1, 2, width_ratios=(3, 2), gridspec_kw={"wspace": 0.08}
        )
        _draw_contrasts(levels, changes, observed(screen), seen, target, shown_as(found, target))
    lines = [verdict(entry, source, target), *estimate(found, entry)]
    title = "\n".join(textwrap.fill(printable(line), 110) for line in lines)
    figure.suptitle(title, x=0.012, ha="left", size=10, color=INK, linespacing=1.5, **LITERAL)
    return figure


def _draw_contrasts(
    levels: Axes, changes: Axes, screen: Screen, seen: list[Contrast], target: Node, name: str
) -> None:
    name, named = label(name), target in screen.categories
    _draw_levels(levels, screen, seen, target)
    _draw_changes(changes, seen, screen.exact, named)
    spread = ("mean", "") if screen.exact else ("mean ± standard deviation", " ± 2 standard errors")
    batches = ", by batch" if len(screen.batches) > 1 else ""
    texts = f"{name}:\n{spread[0]}{batches}", f"change in {name}\n{spread[1]}"
    if named:
        texts = f"{name}:\nshare of each category", f"share of the rows\nthat changed their {name}"
    for ax, text in zip((levels, changes), texts, strict=True):
        ax.set_xlabel(text, size=9, **LITERAL)
        ax.set_ylim(_STEP * (len(seen) - 0.5), -_STEP / 2)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.tick_params(labelsize=8.5, left=False)
        ax.locator_params(axis="x", nbins=5)
        for row in range(1, len(seen)):
            ax.axhline(_STEP * (row - 0.5), color=FAINT, lw=0.6)


def _draw_levels(ax: Axes, screen: Screen, seen: list[Contrast], target: Node) -> None:
    ticks, labels, column = [], [], screen.index[target]
    for row, contrast in enumerate(seen):
        for regime, side in ((contrast.base, -1), (contrast.moved, 1)):
            places = [place for place, group in enumerate(screen.groups) if group.regime == regime]
            moments = screen.moments(places)[:, column]
            moments = moments[moments.count > 0]
            centre = _STEP * row + side * _ROW / 2
            if names := screen.categories.get(target):
                counts = histograms(screen, np.array(places), np.array([column])).sum(axis=0)[0]
                _draw_shares(ax, centre, counts[: len(names)], names)
            else:
                _draw_means(ax, centre, moments, filled=side > 0)
            rows = "" if screen.exact else f"  (n = {moments.count.sum():,.0f})"
            ticks.append(centre)
            labels.append(label(repr(regime), 44) + rows)
    ax.set_yticks(ticks, labels, **LITERAL)


def _draw_means(ax: Axes, centre: float, moments: Moments, filled: bool) -> None:
    heights = centre + np.linspace(-0.2, 0.2, len(moments) + 2)[1:-1]  # One for each batch.
    colour, fill = (INK, INK) if filled else (MUTED, "white")
    spread = np.sqrt(moments.sample_variance)
    ax.errorbar(moments.mean, heights, xerr=spread, fmt="o", ms=5, lw=1.2, color=colour, mfc=fill)


def _draw_shares(ax: Axes, centre: float, counts: np.ndarray, names: Sequence[object]) -> None:
    shares = counts / max(counts.sum(), 1)
    fills = [(FAINT, NODE_FILL)[place % 2] for place in range(len(shares))]
    ax.barh(centre, shares, 0.36, shares.cumsum() - shares, color=fills, ec=MUTED, lw=0.5)
    for name, share, end in zip(names, shares, shares.cumsum(), strict=True):
        if len(text := label(name, 12)) < 40 * share:
            ax.text(end - share / 2, centre, text, ha="center", va="center", size=8, **LITERAL)
    ax.set_xlim(0, 1)


def _draw_changes(ax: Axes, seen: list[Contrast], exact: bool, named: bool) -> None:
    ax.axvline(0, color=MUTED, lw=0.7, ls=(0, (4, 3)))
    labels = []
    for row, contrast in enumerate(seen):
        change = contrast.target
        size = 0 if exact and change.pvalue > 0.5 else change.difference
        error = None if named else 2 * change.stderr
        ax.errorbar(size, _STEP * row, xerr=error, fmt="D", ms=4.5, lw=1.6, color=INK)
        held = label(in_words(sorted(contrast.held, key=str))) or "nothing"
        test = f"\np-value {pvalue_text(change.pvalue) or 'unknown'}"
        labels.append(f"{held} held{'' if exact else test}")
    ax.margins(x=0.12)
    ax.yaxis.tick_right()
    ax.set_yticks(_STEP * np.arange(len(seen)), labels, **LITERAL)
    ax.tick_params(right=False)
