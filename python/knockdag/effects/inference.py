"""Each source against the controls: its effect, the standard error, and the test."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from knockdag import _core
from knockdag.effects.layout import indicators
from knockdag.effects.levels import Precision
from knockdag.effects.noise import strips
from knockdag.effects.shifts import Shifts

_RUN_DF = 30.0  # What an estimate of the run variance is worth.
_FEWEST_TIES = 10  # The df on which a column without spread is believed to have none.


class _Sources(NamedTuple):
    """Sources × nodes, with the controls first. The variance of `mean` is a m + b m², or else b."""

    mean: np.ndarray
    linear: np.ndarray
    rest: np.ndarray


class _Pooling(NamedTuple):
    """Sparse tables of sources × units, and what they make of each source's precision."""

    members: Any
    shares: Any
    adjusting: np.ndarray
    shallow: np.ndarray
    flat: np.ndarray
    runs: np.ndarray
    depth: np.ndarray

    @classmethod
    def of(cls, of_unit: np.ndarray, precision: Precision) -> _Pooling:
        members = indicators(of_unit, of_unit.max() + 1).T.tocsr()
        total = members @ precision.weight
        shares = members.multiply(precision.weight).multiply(1 / total[:, None]).tocsr()
        squares, adjusting = (
            shares.power(2),
            1 + ((shares @ precision.imbalance) ** 2).sum(axis=1) * total,
        )
        columns = (
            squares @ precision.shallow,
            squares @ precision.flat,
            squares.sum(axis=1),
            shares @ precision.depth,
        )
        return cls(members, shares, *(column[:, None] for column in (adjusting, *columns)))


def compared(
    shifts: Shifts, of_unit: np.ndarray, level: float, threads: int
) -> tuple[np.ndarray, ...]:
    """Effects, standard errors, t statistics and df, for units pooled into sources 1, 2, ..."""
    fit = shifts.fit
    nsources, nnodes = of_unit.max(), len(shifts.nodes)
    with np.errstate(all="ignore"):
        pooling = _Pooling.of(of_unit, fit.precision)
    effect, stderr, statistic = np.empty((3, nsources, nnodes))
    share = shifts.run_variance / (
        shifts.run_variance + np.median(shifts.sampling) * shifts.variance
    ).clip(1e-300)
    with np.errstate(divide="ignore"):
        df = 1 / ((1 - share) ** 2 / fit.noise.df.clip(0.1) + share**2 / _RUN_DF)
    # Values that are mostly zeros have means as skewed as those of counts.
    lumpy = fit.is_count | (fit.seen.survey.zero_inflated[:nnodes] & (fit.model is not None))
    lumpy &= (fit.noise.reference > 0) & (fit.noise.variance > 0) & (fit.is_count | (not fit.terms))

    def fill(strip: slice) -> None:
        with np.errstate(all="ignore"):
            skewed = lumpy[strip]
            found = _pooled(shifts, pooling, strip, skewed)
            results: Any = None if skewed.all() else _difference(found, fit.noise.df[strip])
            if skewed.any():
                critical = special.stdtrit(df[strip], 1 - level / 2)
                folds = _core.fold_changes(*found, fit.is_count[strip])
                folds[1] = agreeing(folds[0], folds[1], folds[2], critical)
                results = folds if results is None else np.where(skewed, folds, results)
        effect[:, strip], stderr[:, strip], statistic[:, strip] = results

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, strips(len(of_unit), nnodes)))
    never = fit.is_count & (fit.seen.survey.nonzero[:nnodes] == 0)
    stderr[:, never] = statistic[:, never] = np.nan
    return effect, stderr, statistic, df


def _pooled(shifts: Shifts, pooling: _Pooling, strip: slice, lumpy: np.ndarray) -> _Sources:
    fit = shifts.fit
    noise, precision, is_count = fit.noise, fit.precision, fit.is_count[strip]
    members, shares, factor, shallow, flat, runs, depth = pooling
    level = np.array(fit.level[:, strip])
    mean, exposure = shares @ level, np.ones_like(flat)
    if precision.known is not None or precision.exposure is not None or np.isnan(mean).any():
        known = np.isfinite(level) * (1.0 if precision.known is None else precision.known[:, strip])
        exposed = known if precision.exposure is None else known * precision.exposure[:, strip]
        exposure, known = shares @ exposed, shares @ known
        mean = shares @ (exposed * np.where(exposed > 0, level, 0)) / exposure
        factor, exposure = factor / known, exposure / known
    if not fit.layout.additive:
        # A source's own variance counts where it is the greater; a smaller one is too often luck.
        own_df = noise.own_df[:, strip]
        own_df = own_df if own_df.strides[1] else own_df[:, :1]
        excess = members @ (own_df * (noise.ratio[:, strip] - 1))
        factor = factor * (1 + excess.clip(0) / (members @ own_df + noise.prior_df[strip]))
    between = runs * shifts.run_variance[strip]
    variance = factor * noise.variance[strip]
    if fit.layout.additive:  # A term's error is already that of a difference.
        variance[0] *= 1e-9
        between[0] = 0
    if not lumpy.any():
        return _Sources(mean, 0 * mean, variance * flat + between)

    reference = np.where(lumpy, noise.reference[strip], 1)
    poisson = np.where(is_count, noise.poisson[strip], lumpy)
    of_depth = (noise.shallow[strip] - noise.poisson[strip]) * is_count
    spread = shallow / exposure if is_count.all() else np.where(is_count, shallow / exposure, flat)
    linear = variance * (poisson / reference) * spread
    weights = np.array([of_depth, 1 - poisson - of_depth]) / reference**2
    rest = variance * (np.hstack([shallow, flat]) @ weights)
    rest += between / np.where(is_count, 1, reference**2) + depth * is_count
    return _Sources(mean, linear, rest)


def _difference(found: _Sources, df: np.ndarray) -> tuple[np.ndarray, ...]:
    effect, stderr = found.mean[1:] - found.mean[0], np.sqrt(found.rest[1:] + found.rest[0])
    rounding = 1e-10 * np.fmax.reduce(abs(found.mean), axis=0)
    exact = np.where(abs(effect) > rounding, effect * np.inf, 0 * effect)
    stderr = np.where((stderr > 0) | (df >= _FEWEST_TIES), stderr, np.nan)
    return effect, stderr, np.where(stderr == 0, exact, effect / stderr)


def agreeing(
    effect: np.ndarray, stderr: np.ndarray, statistic: np.ndarray, critical: np.ndarray
) -> np.ndarray:
    """Standard errors whose interval leaves out 0 exactly where the test rejects."""
    differs = (abs(effect) > critical * stderr) != (abs(statistic) > critical)
    stderr = stderr.copy()
    stderr[differs] = abs(effect[differs]) / abs(statistic[differs]).clip(1)
    return stderr
