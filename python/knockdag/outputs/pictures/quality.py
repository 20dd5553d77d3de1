"""Whether a screen worked: the p-values of its controls, and what its guides did."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from knockdag.outputs.pictures.canvas import LITERAL, label, new_figure
from knockdag.outputs.styles import FAINT, INK, MUTED
from knockdag.support.wording import counted

_POINTS = 150
_MOST_NAMED = 40
_MOST_TARGETS = 400
_HEIGHT = 3.1  # Inches.
_GUIDES = {
    "works": ("o", "#0072b2"),
    "unseen": (".", MUTED),
    "dead": ("x", INK),
    "disagrees": ("s", "#e69f00"),
    "off-target": ("^", "#d55e00"),
}


def plot_calibration(pvalues: np.ndarray) -> Axes:
    """A quantile plot of p-values that should be uniform."""
    ordered = np.sort(pvalues[np.isfinite(pvalues)])
    count = len(ordered)
    ranks = np.unique(np.geomspace(1, count, _POINTS).astype(int))
    expected = -np.log10(ranks / (count + 1))
    ax = _axes(3.3, "Controls against controls")
    # The r-th smallest of n independent uniform values has a beta distribution.
    band = (-np.log10(special.betaincinv(ranks, count + 1 - ranks, q)) for q in (0.025, 0.975))
    ax.fill_between(expected, *band, color=FAINT, linewidth=0, label="95% band")
    ax.plot(expected, expected, color=MUTED, linewidth=0.8)
    observed = -np.log10(np.maximum(ordered[ranks - 1], 1e-300))
    ax.plot(expected, observed, ".", color="#0072b2", markersize=4, label="fake targets")
    ax.set_xlabel("expected −log10 p", size=9)
    ax.set_ylabel("observed −log10 p", size=9)
    ax.legend(frameon=False, fontsize=8.5, loc="upper left")
    return ax


def plot_knockdowns(guides: pd.DataFrame) -> Axes:
    """Each guide's change in its own target, for a table like `Discovery.perturbations`."""
    guides = guides.dropna(subset="knockdown")
    medians = guides.groupby("target", sort=False).knockdown.median().sort_values(kind="stable")
    drawn = np.unique(np.linspace(0, len(medians) - 1, _MOST_TARGETS).astype(int))
    across = guides.target.map(dict(zip(medians.index[drawn], drawn, strict=True)))
    named = len(medians) <= _MOST_NAMED
    ax = _axes(np.clip(2.5 + 0.3 * len(medians), 4, 7), "Each target's own change")
    ax.axhline(0, color=MUTED, linewidth=0.8)
    for status, (marker, colour) in _GUIDES.items():
        if (here := (guides.status == status) & across.notna()).any():
            points, size = (across[here], guides.knockdown[here]), 5 if named else 2.5
            ax.plot(*points, marker, label=status, color=colour, markersize=size, alpha=0.85)
    if named:
        names = [label(target, 16) for target in medians.index]
        ax.set_xticks(drawn, names, rotation=90, size=8, **LITERAL)
    else:
        some = f"; {len(drawn)} of them, evenly spaced" * (len(drawn) < len(medians))
        ax.set_xlabel(f"{counted(len(medians), 'target')} in order of the change{some}", size=9)
    ax.set_ylabel("change from the control", size=9)
    ax.legend(frameon=False, fontsize=8.5, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)
    return ax


def _axes(width: float, title: str) -> Axes:
    ax = new_figure(width, _HEIGHT, managed=False, layout="constrained").add_subplot()
    ax.set_title(title, loc="left", size=11, weight="bold", color=INK)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    return ax
