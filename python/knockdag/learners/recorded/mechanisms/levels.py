"""Nodes with three or more categories, whose codes the linear fit would take for quantities."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from knockdag.changes.categories import categorical, histograms
from knockdag.effects.views import ConvertedRows
from knockdag.learners.recorded.mechanisms.family import PENALTY
from knockdag.learners.recorded.mechanisms.order import histogram_gain
from knockdag.learners.recorded.mechanisms.rows import has_siblings
from knockdag.learners.recorded.posterior import Posterior
from knockdag.readers.record import RecordedScreen, record_of
from knockdag.screen import CONTROL, Block, Screen
from knockdag.screen.rows import dense_floats
from knockdag.support.labels import Node

Categories = Mapping[Node, tuple[Hashable, ...]]


def by_frequency(screen: Screen) -> Screen:
    """The screen with the commonest categories first, so that no code depends on a name."""
    counts = _counts(screen)
    ranked = dict(screen.categories)
    for node, own in counts.items():
        order = np.lexsort(-np.vstack([own, own.sum(axis=0)]))
        ranked[node] = tuple(ranked[node][level] for level in order)
    if ranked == screen.categories:
        return screen
    convert = functools.partial(_converted, screen, ranked)
    result = RecordedScreen(
        screen.index,
        screen.groups,
        rows=ConvertedRows(screen, screen.samples.groups, convert),
        samples=screen.samples,
        transform=screen.transform,
        categories=ranked,
        run_variance=screen.run_variance,
    )
    result.record = record_of(screen)
    return result


def recode(values: np.ndarray, screen: Screen, categories: Categories) -> np.ndarray:
    """Give the screen's rows, in place, the codes of its categories in another order."""
    for node, levels in categories.items():
        if levels != screen.categories[node]:
            codes = np.array([*map(levels.index, screen.categories[node]), np.nan])
            column = values[:, screen.index[node]]
            column[:] = codes[np.nan_to_num(column, nan=-1).astype(np.intp)]
    return values


def _converted(screen: Screen, categories: Categories, piece: Block) -> np.ndarray:
    return recode(dense_floats(piece.nodes).copy(), screen, categories)


def with_histograms(perturbations: pd.DataFrame, posterior: Posterior) -> pd.DataFrame:
    """The table, in which such a target has no knockdown, and has moved if its histogram has."""
    means, table = posterior.means, perturbations.copy()
    screen = means.shifts.fit.screen
    counts, regimes = _counts(screen), [group.regime for group in screen.groups]
    control = [regime == CONTROL for regime in regimes]
    alone = ~has_siblings(means.shifts)
    for row, (node, unit) in enumerate(zip(table.target, means.own_unit, strict=True)):
        if node not in counts:
            continue
        table.loc[row, "knockdown"] = np.nan
        if table.status[row] in ("dead", "unseen") and alone[unit]:
            own = [regime == means.shifts.units[unit].regime for regime in regimes]
            seen, usual = (counts[node][groups].sum(axis=0) for groups in (own, control))
            moved = histogram_gain(seen, usual, PENALTY) > 0
            table.loc[row, ["status", "strength"]] = ("works", 1.0) if moved else ("unseen", np.nan)
    return table


def _counts(screen: Screen) -> dict[Node, np.ndarray]:
    """For each such node, its groups by its categories."""
    if all(len(levels) <= 2 for levels in screen.categories.values()):
        return {}
    places = np.flatnonzero(categorical(screen))
    counts = histograms(screen, np.arange(len(screen)), places)
    sizes = {screen.nodes[place]: len(screen.categories[screen.nodes[place]]) for place in places}
    return {node: counts[:, k, :size] for k, (node, size) in enumerate(sizes.items()) if size > 2}
