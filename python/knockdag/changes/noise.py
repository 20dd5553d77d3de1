"""What a whole screen says of each node's noise, for groups too small to show their own."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.changes.pairing import once_per_screen
from knockdag.screen import Moments, Screen

_MOST_DF = _core.AMPLE_ROWS - 1
_FEWEST_GROUPS = 8
_FEWEST_SINGLE_ROWS = 5
_BLOCK_VALUES = 1 << 18


class ScreenNoise(NamedTuple):
    priors: np.ndarray  # Three rows: each node's variance, its df for one row, and for a few rows.
    inflation: np.ndarray  # For each group, how much noisier than the others it is on all nodes.


@once_per_screen
def noise_of(screen: Screen) -> ScreenNoise:
    moments, groups = screen.moments(), screen.groups
    singles: dict[Hashable, list[int]] = {}
    for place in np.flatnonzero(screen.sizes() == 1).tolist():
        singles.setdefault(groups[place].batch, []).append(place)
    batches = [places for places in singles.values() if len(places) >= _FEWEST_SINGLE_ROWS]

    priors, sums = np.zeros((3, len(screen.nodes))), np.zeros((3, len(screen)))
    step = max(_BLOCK_VALUES // len(screen), 8)
    for start in range(0, len(screen.nodes), step):
        block, out = moments[:, start : start + step], priors[:, start : start + step]
        logs, chance = _log_variances(block)
        out[:] = _within_groups(block, logs, chance)
        sums += logs.sum(axis=1), chance.sum(axis=1), (chance > 0).sum(axis=1)
        # Regimes differ by their effects too, so replicates come first where there are enough.
        few = np.maximum(block.count - 1, 0).sum(axis=0) < _FEWEST_GROUPS
        if batches and few.any():
            variance, df = _across_regimes(block, batches)
            better = few & (df > out[1])
            out[0, better], out[1:, better] = variance[better], df[better]
    excess, chance, nnodes = sums
    noisier = excess > 2 * np.sqrt(chance)
    return ScreenNoise(priors, np.exp(noisier * excess / np.maximum(nnodes, 1)))


def _log_variances(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Log variances less their node's average, and their variance by chance; 0 where constant."""
    varying = moments.variance > 0
    counts = moments.count.astype(np.intp)
    sizes = np.flatnonzero(np.bincount(counts.ravel()))
    half = np.maximum(sizes - 1, 1) / 2
    bias, chance = np.zeros((2, sizes[-1] + 1))
    bias[sizes], chance[sizes] = special.digamma(half) - np.log(half), special.zeta(2, half)
    logs = varying * (np.log(np.where(varying, moments.sample_variance, 1)) - bias[counts])
    logs -= varying * (logs.sum(axis=0) / np.maximum(varying.sum(axis=0), 1))
    return logs, varying * chance[counts]


def _within_groups(
    moments: Moments, logs: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The typical variance, worth less the more the groups differ or depart from normal."""
    own_df, varying = np.maximum(moments.count - 1, 0), chance > 0
    total_df, ngroups = own_df.sum(axis=0), varying.sum(axis=0)
    variance = _average(moments.sample_variance, varying * np.minimum(own_df, _MOST_DF))

    # A t distribution with df + 4 has an excess kurtosis of 6 / df.
    excess = moments.kurtosis - 3 * own_df / (moments.count + 1)
    excess = _average(excess, varying * np.maximum(moments.count - 3, 0))
    normal_df = 6 / np.maximum(excess, 6 / _MOST_DF)

    # Variances drawn from a scaled inverse chi-square have logs of variance about 2 / df.
    observed = (logs * logs).sum(axis=0) / np.maximum(ngroups - 1, 1)
    by_chance = chance.sum(axis=0) / np.maximum(ngroups, 1)
    doubt = by_chance * np.sqrt(3 / np.maximum(ngroups, 1))
    alike_df = 2 / np.maximum(np.maximum(observed - by_chance, 0) + doubt, 2 / _MOST_DF)

    # A set node is constant in a few groups. Constant in many, it is discrete.
    constant = ((own_df > 0) & ~varying).sum(axis=0)
    df = np.where(constant <= 1 + ngroups / 10, np.minimum(normal_df, alike_df), 0)
    single_df = np.minimum(np.maximum(df, 1), total_df)
    shared_df = np.where(ngroups >= _FEWEST_GROUPS, np.minimum(df, total_df / 2), 0)
    shared_df[(ngroups == 0) & (total_df >= _MOST_DF)] = _MOST_DF  # A node without noise.
    return variance, single_df, shared_df


def _average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * (weights / np.maximum(weights.sum(axis=0), 1))).sum(axis=0)


def _across_regimes(moments: Moments, batches: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """The spread of single rows about their batch's median, of which few should be effects."""
    values = np.where(moments.count > 0, moments.mean, np.nan)
    distance = np.concatenate([abs(values[rows] - _median(values[rows])) for rows in batches])
    df = np.maximum(np.isfinite(distance).sum(axis=0) - len(batches), 0)
    # In a batch of odd size the median is one of the rows, so its zero is left out.
    ordered = np.sort(distance, axis=0)[sum(len(rows) % 2 for rows in batches) :]
    spread = _median(ordered) / special.ndtri(0.75)
    # Ties can bring a median down to nothing, so discrete data gets the ordinary variance.
    tied = (ordered == 0).sum(axis=0) > df / 20
    plain = np.nansum(distance**2 / np.maximum(df, 1), axis=0)
    variance = np.where(tied, np.maximum(plain, spread**2), spread**2)
    # The median distance has 37% of the efficiency of a standard deviation.
    return variance, np.where(df >= _FEWEST_SINGLE_ROWS - 1, np.minimum(0.37 * df, _MOST_DF), 0)


def _median(values: np.ndarray) -> np.ndarray:
    """The median of each column's known values; unlike numpy's, silent where there is none."""
    ordered, last = np.sort(values, axis=0), np.isfinite(values).sum(axis=0) - 1
    columns = np.arange(values.shape[1])
    return (ordered[last // 2, columns] + ordered[(last + 1) // 2, columns]) / 2
