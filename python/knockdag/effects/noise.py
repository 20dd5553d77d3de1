"""The variance of one row: pooled over units, and moderated over columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.effects.depth import REFERENCE_COLUMNS
from knockdag.support.strips import STRIP_VALUES, strips

_MOST_PRIOR_DF = 100.0
_AMPLE_DF = 1000  # Beyond these, other columns have nothing to add.
_TREND_BIN = 100
_ENOUGH_STRATA = 1000
_MOST_RATIO = 20.0


class Scatter(NamedTuple):
    """Strata × columns: sums of squared residuals, their df, and the means that they are about.

    The expected sum for each df is a row's variance times `shallow` for variance that falls with
    depth, and times `flat` for variance that does not. `df` may have one column for all, and
    `targeted` is a CSR matrix.
    """

    squares: np.ndarray
    df: np.ndarray
    mean: np.ndarray
    targeted: Any
    shallow: np.ndarray
    flat: np.ndarray

    @property
    def total_df(self) -> np.ndarray:
        return np.broadcast_to(self.df.sum(axis=0), self.squares.shape[1])

    def of(self, columns: np.ndarray) -> Scatter:
        return self._replace(
            squares=self.squares.take(columns, axis=1),
            df=self.df.take(columns, axis=1) if self.df.shape[1] > 1 else self.df,
            mean=self.mean.take(columns, axis=1),
            targeted=self.targeted[:, columns],
        )


@dataclass(frozen=True, eq=False)
class Noise:
    """For each column: the `variance` of a row of average depth whose mean is `reference`.

    For a count, a share `poisson` of it grows as the mean and the rest as its square, and a share
    `shallow` falls with depth. `ratio` is each stratum's own variance over that, on `own_df`,
    and `prior_df` says how alike the strata are.
    """

    variance: np.ndarray
    df: np.ndarray
    reference: np.ndarray
    poisson: np.ndarray
    shallow: np.ndarray
    ratio: np.ndarray
    own_df: np.ndarray
    prior_df: np.ndarray

    def excess(self, strata: slice, columns: slice | np.ndarray, members: Any = None) -> np.ndarray:
        """The moderated ratio of each stratum, or of each group of `members` (groups × strata).

        Its own variance counts where it is the greater; a smaller one is too often luck.
        """
        df = self.own_df[strata, columns if self.own_df.strides[1] else slice(1)]
        excess, prior_df = df * self.ratio[strata, columns], self.prior_df[columns]
        if members is not None:
            excess, df = members @ excess, members @ df
        np.maximum(excess, df, out=excess)
        excess += prior_df
        excess /= df + prior_df
        return excess


def growth(fold: np.ndarray, poisson: np.ndarray) -> np.ndarray:
    """The factor by which a count's variance grows with its mean."""
    return fold * (poisson + (1 - poisson) * fold)


def noise_of(
    scatter: Scatter, is_count: np.ndarray, whole: np.ndarray, reference: np.ndarray
) -> Noise:
    reference = np.where(is_count, reference.clip(1e-12), reference)
    depth_share = _depth_share(scatter, is_count, reference)
    left_out = _left_out(scatter)
    variance, df, ratio = _pooled(scatter, left_out, is_count, reference, depth_share)
    prior_df = _prior_df(scatter, left_out, ratio)
    own = variance.copy()
    for family in (is_count, ~is_count):
        some = np.flatnonzero(family & (variance > 0) & (df < _AMPLE_DF))
        level = np.log(reference[some]) if family is is_count else reference[some]
        unit = reference[some] ** 2 if family is is_count else 1.0
        relative, df[some] = moderated(variance[some] / unit, df[some], level)
        variance[some] = relative * unit
    # Whole counts vary at least as Poisson's do, whatever a few of them suggest.
    variance = np.where(is_count & whole, np.maximum(variance, reference), variance)
    ratio *= np.divide(own, variance, out=np.ones(len(own)), where=variance > 0)
    poisson = poisson_share(variance, reference, is_count)
    shallow = (poisson + (1 - poisson) * depth_share) * is_count
    own_df = np.broadcast_to(scatter.df, ratio.shape)
    return Noise(variance, df, reference, poisson, shallow, ratio, own_df, prior_df)


def poisson_share(variance: np.ndarray, mean: np.ndarray, is_count: np.ndarray) -> np.ndarray:
    share = np.divide(mean, variance, out=np.ones(len(mean)), where=variance > mean.clip(0))
    return share * is_count


def _left_out(scatter: Scatter) -> Any:
    """A target's own variance says nothing of the node's, unless nothing else does."""
    own, has_df = scatter.targeted.copy(), scatter.df > 0
    own.data = np.broadcast_to(has_df, own.shape)[own.tocoo().coords].astype(float)
    own.data *= (own.sum(axis=0) < has_df.sum(axis=0))[own.indices]
    own.eliminate_zeros()
    return own


def _pooled(
    scatter: Scatter, left_out: Any, is_count: np.ndarray, reference: np.ndarray, depth_share: float
) -> tuple[np.ndarray, ...]:
    """The variance, its df, and each stratum's ratio to it."""
    # A stratum's variance over the reference's is poisson * linear + (1 - poisson) * rest.
    beyond = scatter.flat + depth_share * (scatter.shallow - scatter.flat)
    by_stratum = np.array([scatter.shallow, beyond, scatter.flat])
    strata = scatter.squares, scatter.mean, scatter.df, by_stratum, is_count / reference.clip(1e-12)
    total, linear, rest, df = _core.pooled_squares(strata, (left_out.indptr, left_out.indices))
    poisson = is_count.astype(float)
    for _ in range(5):
        variance = total / (poisson * linear + (1 - poisson) * rest).clip(1e-300)
        poisson = poisson_share(variance, reference, is_count)
    return variance, df, _core.variance_ratios(strata, [poisson, 1 - poisson] * variance)


def _prior_df(scatter: Scatter, left_out: Any, ratio: np.ndarray) -> np.ndarray:
    """Variances from a scaled inverse chi-square spread by 2 / prior df, beyond chance's 2 / df."""
    chosen = np.arange(0, len(ratio), 1 + len(ratio) // _ENOUGH_STRATA)
    mass, excess, error = np.zeros((3, ratio.shape[1]))
    for strip in strips(ratio.shape[1], len(chosen)):
        some = chosen[strip]
        df = scatter.df[some]
        weight, chance = np.minimum(df, 30) * (left_out[some].toarray() == 0), 2 / df.clip(1)
        spread = (ratio[some].clip(0, _MOST_RATIO) - 1) ** 2
        mass += weight.sum(axis=0)
        excess += np.einsum("ij,ij->j", weight, spread - chance)
        error += np.einsum("ij,ij->j", weight, weight * (chance**2 * (2 + 6 * chance)))
    return 2 / ((excess - 2 * np.sqrt(error)) / mass.clip(1)).clip(1e-9)


def _depth_share(scatter: Scatter, is_count: np.ndarray, reference: np.ndarray) -> float:
    """How much of the variance beyond Poisson's falls with depth, as it does in sums of cells."""
    replicated = scatter.df[:, 0] > 0
    if not is_count.any() or not replicated.any():
        return 0.0
    if np.ptp(np.log(scatter.shallow[replicated] / scatter.flat[replicated])) < 0.5:
        return 0.0
    most = min(REFERENCE_COLUMNS, is_count.sum(), max(STRIP_VALUES // len(replicated), 16))
    some = np.argsort(-reference * is_count, kind="stable")[:most]
    shares, losses = np.linspace(0, 1, 11), []
    scatter = scatter.of(some)
    df, left_out = scatter.df * (scatter.squares > 0), _left_out(scatter)
    for share in shares:
        ratio = _pooled(scatter, left_out, is_count[some], reference[some], share)[2].clip(1e-12)
        losses.append((df * (np.minimum(ratio, _MOST_RATIO) - np.log(ratio))).sum())
    return float(shares[np.argmin(losses)])


def moderated(
    variance: np.ndarray, df: np.ndarray, level: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Variances drawn towards their trend in `level`, and their new df (Smyth, 2004)."""
    if len(variance) < 4:
        return variance, df
    half = df.clip(0.5) / 2
    logs = np.log(variance) - special.digamma(half) + np.log(half)
    bins = np.array_split(
        np.argsort(level, kind="stable"), min(max(len(logs) // _TREND_BIN, 1), 30)
    )
    trend = np.interp(level, [level[b].mean() for b in bins], [logs[b].mean() for b in bins])
    spread = ((logs - trend) ** 2).sum() / (len(logs) - len(bins))
    # The excess is raised by its own error, so that a few columns are not called alike by luck.
    excess = max(spread - special.polygamma(1, half).mean(), 0) + spread * np.sqrt(2 / len(logs))
    grid = np.geomspace(_MOST_PRIOR_DF, 0.01, 200)
    prior_df = np.interp(excess, special.polygamma(1, grid / 2), grid)
    prior = np.exp(trend + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    # A column far noisier than the prior allows keeps its own variance.
    prior_df = prior_df * (special.fdtrc(2 * half, prior_df, variance / prior) > 0.1 / len(logs))
    return (prior_df * prior + df * variance) / (prior_df + df), prior_df + df
