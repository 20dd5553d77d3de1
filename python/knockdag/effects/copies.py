"""Technical replicates: rows that measure one sample again."""

from __future__ import annotations

import dataclasses

import numpy as np

from knockdag.effects.layout import Layout
from knockdag.effects.levels import Precision
from knockdag.effects.noise import Noise
from knockdag.effects.observation import Observation
from knockdag.effects.passes import gathered_rows
from knockdag.screen import Screen

_FEWEST_COLUMNS, _MOST_ROWS = 5, 600


def copies_in(screen: Screen, layout: Layout, seen: Observation, noise: Noise) -> float:
    """The number of technical replicates. Counts and other whole numbers tie by chance."""
    continuous = (
        ~seen.is_count & (noise.variance > 0) & (2 * seen.survey.fractional > seen.survey.known)
    )
    places = np.flatnonzero(continuous)
    if layout.additive or not len(places):
        return 1.0
    if not len(rows := _rows_to_compare(layout.stratum_of_row, layout.nrows)):
        return 1.0
    values = gathered_rows(screen, rows, seen.cleaning.of(places).with_gaps().dense)
    values = values / np.sqrt(noise.variance[places])
    return _copies_among(values, layout.stratum_of_row[rows])


def with_copies(
    noise: Noise, precision: Precision, df: float, nrows: int, copies: float
) -> tuple[Noise, Precision, float]:
    """The same three, where this many rows are one sample."""
    share = max(nrows / copies - (nrows - df), 1) / df
    noise = dataclasses.replace(
        noise,
        variance=noise.variance / (copies * share),
        df=noise.df * share,
        ratio=np.broadcast_to(np.float32(1), noise.ratio.shape),
    )
    wider = precision._replace(shallow=precision.shallow * copies, flat=precision.flat * copies)
    return noise, wider, df * share


def _rows_to_compare(stratum_of_row: np.ndarray, nrows: np.ndarray) -> np.ndarray:
    """The rows of some small units, in which technical replicates would matter and can be seen."""
    small = np.flatnonzero((nrows > 1) & (nrows <= _MOST_ROWS // 8))
    chosen = small[nrows[small].cumsum() <= _MOST_ROWS]
    enough = len(chosen) > 1 and 2 * len(small) >= np.count_nonzero(nrows)
    return np.flatnonzero(np.isin(stratum_of_row, chosen) & enough)


def _copies_among(values: np.ndarray, strata: np.ndarray) -> float:
    """How many rows measure one sample: 1, unless rows of a unit come in near copies.

    `values` are in units of their spread within units. Two independent rows are then about 2
    apart in each column's square, and copies a small part of that.
    """
    if values.shape[1] < _FEWEST_COLUMNS:
        return 1.0
    within = []
    for stratum in np.unique(strata):
        rows = values[strata == stratum]
        known = np.isfinite(rows).all(axis=0)
        rows = rows[:, known] - rows[:, known].mean(axis=0)
        gram = rows @ rows.T / known.sum() if known.sum() >= _FEWEST_COLUMNS else np.eye(len(rows))
        squares = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
        within.append(squares[np.triu_indices(len(rows), 1)])
    distances = np.concatenate(within)
    pairs, copies = len(distances), int((distances < 0.1).sum())
    # Where columns vary together, near pairs arise by chance, and then less near ones do as well.
    between = int(((distances >= 0.1) & (distances < 0.4)).sum())
    if copies < max(0.1 * len(values), 4 * between) or copies == pairs:
        return 1.0
    return 1 + 2 * copies / len(values)
