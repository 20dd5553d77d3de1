"""Comparisons of histograms: over all categories of a discrete node, or all cells of another."""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

import numpy as np

from knockdag import _core
from knockdag.changes.histograms import chi_square_z
from knockdag.changes.pairing import Pairings, once_per_screen
from knockdag.changes.run_effects import RunEffects
from knockdag.changes.runs import log_of, variation_in
from knockdag.screen import Chunk, Screen

_BLOCK_VALUES = 1 << 21


class HistogramChanges(NamedTuple):
    """Comparisons × the chosen nodes; NaN where there are no histograms. `distance` is the share
    of the rows that would have to change their cell, and `stderr` its standard error.
    `inflation` is the factor by which the runs widened the chi-square."""

    z: np.ndarray
    distance: np.ndarray
    stderr: np.ndarray
    inflation: np.ndarray


def categorical(screen: Screen) -> np.ndarray:
    """Which nodes have values that are only places among their levels."""
    return screen.index.chosen(screen.categories, "categories")


def discrete(screen: Screen) -> np.ndarray:
    """Which nodes are known to have a few levels, whether text or numbers."""
    log = log_of(screen)
    return log.cells.discrete if log and log.cells else categorical(screen)


def histograms(screen: Screen, places: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """These groups × these nodes × cells. Without a log of runs, nodes must be categorical."""
    if log := log_of(screen):
        groups = screen.groups
        return log.histograms([groups[place] for place in places]).take(nodes, axis=1)
    return _counted(screen)[places][:, np.flatnonzero(categorical(screen)).searchsorted(nodes)]


@once_per_screen
def _counted(screen: Screen) -> np.ndarray:
    nodes = np.flatnonzero(categorical(screen))
    shape = len(screen), len(nodes), max(map(len, screen.categories.values()))
    if not screen.has_rows:
        return np.zeros(shape)
    return screen.reduce_rows(functools.partial(_count, nodes, shape), operator.iadd)


def _count(nodes: np.ndarray, shape: tuple[int, int, int], chunk: Chunk) -> np.ndarray:
    values = chunk.values[:, nodes]
    row, node = np.nonzero(~np.isnan(values))
    cells = np.ravel_multi_index((chunk.groups[row], node, values[row, node].astype(int)), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def compare_histograms(
    screen: Screen, pairings: Pairings, nodes: np.ndarray, effects: RunEffects | None
) -> HistogramChanges:
    """The likelihood ratio test within each batch, summed over the batches."""
    parts = np.zeros((5, len(pairings.first), len(nodes)))
    width = histograms(screen, np.zeros(0, dtype=int), nodes).shape[2]
    step = max(_BLOCK_VALUES // (width * len(screen.nodes)), 1)
    for start in range(0, len(pairings.first), step):
        some = slice(start, start + step)
        ends = np.stack([pairings.first[some], pairings.second[some]], axis=1)
        used, places = np.unique(ends, return_inverse=True)
        counts = histograms(screen, used, nodes)
        parts[:, some] = _core.compare_histograms(counts, places.reshape(ends.shape))
    parts[3] *= parts[2]  # Batches are weighted by their rows.
    parts[4] *= parts[2] ** 2
    statistic, df, rows, distance, variance = map(pairings.total, parts)
    rows[rows == 0] = np.nan
    inflation = (
        np.ones(1) if effects is None else _inflation(screen, pairings, nodes, effects, rows)
    )
    z = chi_square_z(statistic / inflation, df) + 0 * rows
    if effects is not None and (variation := variation_in(screen)):
        doubt = 2 * (inflation * (variation.mean_square[nodes] > 0)) ** 2
        z = effects._replace(doubt=doubt / variation.df).capped(z, inflation)
    return HistogramChanges(z, distance / rows, np.sqrt(variance * inflation) / rows, inflation)


def _inflation(
    screen: Screen, pairings: Pairings, nodes: np.ndarray, effects: RunEffects, rows: np.ndarray
) -> np.ndarray:
    """The factor by which runs widen the chi-square; on the safe side, in every direction."""
    used, pairs = pairings.compacted()
    spread = screen.moments(used).variance[:, nodes]
    spread = pairs.mean(spread[pairs.first] + spread[pairs.second]) / 2
    shift = (effects.variance + np.square(effects.offset))[:, nodes]
    with np.errstate(divide="ignore", invalid="ignore"):
        by_shift = np.minimum(np.where(shift > 0, shift / spread, 0), 1e9)
    if (variation := variation_in(screen)) is None:
        return 1 + rows * np.minimum(by_shift, 1)
    trend = variation.trend
    steady = np.ones(len(screen.nodes), dtype=bool) if trend is None else trend.scale == 0
    by_shift[:, (discrete(screen) & steady)[nodes]] = 0
    return 1 + rows * np.maximum(by_shift, effects.weight * variation.dispersion[nodes])
