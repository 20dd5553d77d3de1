"""Size factors: the depth that multiplies a whole row of counts.

Columns are dealt into a few bins. Depth is what every pair of bins has in common, so a changed or
noisy gene spoils one bin at most, and a chain of causes among a few genes is not taken for it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from knockdag.effects.layout import Layout
from knockdag.support.strips import strips

BINS = 16
REFERENCE_COLUMNS = 500  # The most abundant, which set the level of each unit.
_FEWEST_DF = 8
_BIWEIGHT = 4.0
_SURE = 3.0


class Depth(NamedTuple):
    """`size` has a mean of 1. Variances are relative, and of the part that all columns share."""

    size: np.ndarray
    within: float
    between: float
    reliability: float

    @classmethod
    def even(cls, nrows: int) -> Depth:
        return cls(np.broadcast_to(1.0, nrows), 0.0, 0.0, 0.0)


class _Shared(NamedTuple):
    variance: float  # Of the factor that the bins share.
    noise: np.ndarray  # Each bin's variance besides.
    belief: float  # From 0 to 1: how far the factor is common to all pairs of bins.

    @property
    def reliability(self) -> float:
        """The factor's share in the variance of the bins' best average."""
        return self.variance / (self.variance + 1 / float((1 / self.noise).sum()))


def _shared(scatter: np.ndarray, df: int) -> _Shared:
    nbins, covariance = len(scatter), scatter / max(df, 1)
    pairs = covariance[np.triu_indices(nbins, 1)]
    variance = max(float(np.median(pairs)), 0.0)
    others = (covariance.sum(axis=1) - covariance.diagonal()) / (nbins - 1)
    noise = covariance.diagonal() - 2 * others + pairs.mean()
    noise = np.maximum(noise, max(np.median(noise) / 4, 1e-12))
    error = np.median(noise) / np.sqrt(max(df, 1))
    if variance <= 4 * error / np.sqrt(len(pairs)):
        return _Shared(0.0, noise, 0.0)
    evenness = np.clip(2 * (np.quantile(pairs, 0.1) + error) / variance - 0.5, 0, 1)
    # Among a few columns a common cause cannot be told from a depth, so belief grows with them.
    return _Shared(variance, noise, float(evenness * np.clip((nbins - 3) / 5, 0, 1)))


def depth_of(totals: np.ndarray, layout: Layout) -> Depth:
    """From each row's totals over `BINS` bins and perhaps more. They are 0 for a row left out."""
    kept, strata, sizes = layout.kept, layout.stratum_of_row, layout.by_stratum()
    sums = layout.strata.T @ totals
    bins = np.flatnonzero(sums[:, :BINS].any(axis=0))
    if len(bins) < 4 or sizes.sum() < 3:
        return Depth.even(len(kept))
    scale, nrows = sums[:, bins].sum(axis=0) / sizes.sum(), sizes.clip(1)
    means = sums[:, bins] / scale / nrows[:, None]
    level = np.maximum(np.median(means, axis=1), 1e-3 * means.mean(axis=1) + 1e-12)
    scatter = np.zeros((len(bins), len(bins)))
    for rows in strips(len(bins), len(kept)):
        deviations = totals[rows].take(bins, axis=1) / scale - means[strata[rows]]
        deviations *= (kept[rows] / level[strata[rows]])[:, None]
        scatter += deviations.T @ deviations
    occupied = np.flatnonzero(sizes)
    df = int(sizes.sum()) - len(occupied)
    logs = np.log(means[occupied] + 0.5 / (scale * nrows[occupied, None]))
    logs -= logs.mean(axis=0)
    within, between = _shared(scatter, df), _shared(logs.T @ logs, len(logs) - 1)
    if df < _FEWEST_DF and len(logs) > df:
        within = between
    if not within.belief and not between.belief:
        return Depth.even(len(kept))

    weights = 1 / within.noise / (1 / within.noise).sum()
    # This power leaves the columns uncorrelated; a full division would make them sum to a constant.
    power = within.belief * (1 - np.sqrt(1 - within.reliability))
    total = totals @ np.bincount(bins, weights / scale, totals.shape[1])
    total, strata = total[kept] + 0.5 * (weights / scale).min(), strata[kept]
    of_stratum = np.bincount(strata, total, len(nrows))[strata] / nrows[strata]
    relative = (total / of_stratum) ** power
    relative /= np.bincount(strata, relative, len(nrows))[strata] / nrows[strata]
    size = np.ones(len(kept))
    size[kept] = relative * of_stratum ** max(within.belief, between.belief)
    size[kept] /= size[kept].mean()
    return Depth(
        size,
        within.belief * within.variance,
        between.belief * between.variance,
        max(within.belief * within.reliability, between.belief * between.reliability),
    )


def _row_medians(table: np.ndarray) -> np.ndarray:
    """A vectorised sort is several times quicker than the selection of `np.median`."""
    ordered, width = np.sort(table), table.shape[1]
    return (ordered[:, [(width - 1) // 2]] + ordered[:, [width // 2]]) / 2


def unit_offsets(
    fold: np.ndarray, variance: np.ndarray, sizes: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What must still divide each unit, so that its unchanged columns have a fold change of 1.

    `fold` and its null `variance` are units × columns. `sizes` are the units' mean size factors
    over the control's, whose logarithms should have the variances `prior`. Also returns the
    variance that is left in each unit's depth.
    """
    precision = np.where(np.isfinite(fold), 1 / variance, 0)
    fold = np.nan_to_num(fold, nan=1.0)
    order = np.argsort(fold, axis=1)
    mass = np.take_along_axis(precision, order, axis=1).cumsum(axis=1)
    middle = (mass < mass[:, -1:] / 2).sum(axis=1, keepdims=True)
    offset = np.take_along_axis(fold, np.take_along_axis(order, middle, axis=1), axis=1)
    offset = np.where(offset > 0, offset, 1.0)
    for _ in range(4):
        z = (np.sqrt(fold / offset) - 1) * 2 * np.sqrt(precision)
        spread = np.maximum(_row_medians(abs(z)) / 0.6745, 1)
        weights = precision * np.maximum(1 - (z / (_BIWEIGHT * spread)) ** 2, 0) ** 2
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        offset = np.maximum((weights * fold).sum(axis=1, keepdims=True) / total, offset / 2)
    # Where many columns changed, some did so too little to be told, and may all pull one way.
    pull = (spread - 1) ** 2 / _row_medians(precision).clip(1e-300)
    error = (spread**2 / total + pull).ravel()
    # A change that all columns share, far beyond its error, is depth however unusual it is.
    change = np.log(offset.ravel() * sizes)
    prior = np.maximum(prior, change**2 - _SURE**2 * error)
    shrinkage = prior / (prior + error)
    return np.exp(shrinkage * change) / sizes, shrinkage * error
