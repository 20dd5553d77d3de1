"""Each source against the controls: its effect, the standard error, and the test."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from knockdag import _core
from knockdag.effects.layout import indicators
from knockdag.effects.shifts import Shifts
from knockdag.support.strips import strips

_RUN_DF = 30.0  # What an estimate of the run variance is worth.
_FEWEST_TIES = 10  # The df on which a column without spread is believed to have none.


class _Sources(NamedTuple):
    """Sources × nodes. The variance of `mean` is linear m + rest m², or else `rest`."""

    mean: np.ndarray
    linear: np.ndarray
    rest: np.ndarray


def compared(
    shifts: Shifts, of_unit: np.ndarray, level: float, threads: int
) -> tuple[np.ndarray, ...]:
    """Effects, standard errors, t statistics and df, for units pooled into sources 1, 2, ...

    `of_unit` never falls, and is 0 for the controls.
    """
    fit = shifts.fit
    nsources, nnodes = of_unit.max(), len(shifts.nodes)
    effect, stderr, statistic = np.empty((3, nsources, nnodes))
    share = shifts.run_variance / (
        shifts.run_variance + np.median(shifts.sampling) * shifts.variance
    ).clip(1e-300)
    with np.errstate(divide="ignore"):
        df = 1 / ((1 - share) ** 2 / fit.noise.df.clip(0.1) + share**2 / _RUN_DF)
    # Values that are mostly zeros have means as skewed as those of counts.
    lumpy = fit.is_count | (fit.seen.survey.zero_inflated[:nnodes] & (fit.model is not None))
    lumpy &= (fit.noise.reference > 0) & (fit.noise.variance > 0) & (fit.is_count | (not fit.terms))
    skewed, plain = _as_index(lumpy), _as_index(~lumpy)
    critical = special.stdtrit(df[skewed], 1 - level / 2)
    rounding = 1e-10 * np.fmax.reduce(abs(fit.level[:, plain]), axis=0)
    starts = of_unit.searchsorted(np.arange(nsources + 2))

    def pooled(first: int, stop: int) -> _Sources:
        units = slice(starts[first], starts[min(stop, nsources + 1)])
        with np.errstate(all="ignore"):
            return _pooled(shifts, units, of_unit[units] - first, lumpy)

    def fill(strip: slice) -> None:
        both = controls, pooled(strip.start + 1, strip.stop + 1)
        if lumpy.any():
            tables = ([table[:, skewed] for table in side] for side in both)
            folds = _core.fold_changes(next(tables), next(tables), fit.is_count[skewed])
            make_agree(folds[0], folds[1], folds[2], critical)
            effect[strip, skewed], stderr[strip, skewed], statistic[strip, skewed] = folds
        if not lumpy.all():
            sides = (_Sources(*(table[:, plain] for table in side)) for side in both)
            found = _difference(next(sides), next(sides), fit.noise.df[plain], rounding)
            effect[strip, plain], stderr[strip, plain], statistic[strip, plain] = found

    controls = pooled(0, 1)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, strips(nnodes * len(of_unit) // (nsources + 1), nsources)))
    never = np.flatnonzero(fit.is_count & (fit.seen.survey.nonzero[:nnodes] == 0))
    stderr[:, never] = statistic[:, never] = np.nan
    return effect, stderr, statistic, df


def _as_index(mask: np.ndarray) -> slice | np.ndarray:
    """One that copies nothing if it takes all."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def _pooled(shifts: Shifts, units: slice, source: np.ndarray, lumpy: np.ndarray) -> _Sources:
    """`source` numbers these units' sources from 0."""
    fit = shifts.fit
    noise, precision, is_count = fit.noise, fit.precision, fit.is_count
    members, weight = indicators(source, source[-1] + 1).T, precision.weight[units]
    total = members @ weight
    share = weight / total[source]
    shares = sparse.csc_array((share, members.indices, members.indptr), members.shape)
    by_unit = share * precision.shallow[units], share * precision.flat[units], share
    shallow, flat, runs, depth = ((shares @ v)[:, None] for v in (*by_unit, precision.depth[units]))
    factor = (1 + ((shares @ precision.imbalance[units]) ** 2).sum(axis=1) * total)[:, None]

    level = fit.level[units]
    mean, exposure = shares @ level, np.ones_like(flat)
    if precision.known is not None or precision.exposure is not None or np.isnan(mean).any():
        known = np.isfinite(level) * (1.0 if precision.known is None else precision.known[units])
        exposed = known if precision.exposure is None else known * precision.exposure[units]
        exposure, known = shares @ exposed, shares @ known
        mean = shares @ (exposed * np.where(exposed > 0, level, 0)) / exposure
        factor, exposure = factor / known, exposure / known
    variance, between = factor * noise.variance, shifts.run_variance
    if not fit.layout.additive:
        variance *= noise.excess(units, slice(None), members)
    elif not units.start:  # A term's error is already that of a difference.
        variance, between = 1e-9 * variance, 0 * between
    if not lumpy.any():
        return _Sources(mean, np.broadcast_to(0.0, mean.shape), variance * flat + runs * between)

    reference = np.where(lumpy, noise.reference, 1)
    poisson = np.where(is_count, noise.poisson, lumpy)
    of_depth = (noise.shallow - noise.poisson) * is_count
    spread = shallow / exposure if is_count.all() else np.where(is_count, shallow / exposure, flat)
    linear = variance * (poisson / reference)
    linear *= spread
    variance *= np.hstack([shallow, flat]) @ ([of_depth, 1 - poisson - of_depth] / reference**2)
    variance += np.hstack([runs, depth]) @ [between / np.where(is_count, 1, reference**2), is_count]
    return _Sources(mean, linear, variance)


def _difference(
    controls: _Sources, found: _Sources, df: np.ndarray, rounding: np.ndarray
) -> tuple[np.ndarray, ...]:
    with np.errstate(all="ignore"):
        effect, stderr = found.mean - controls.mean, np.sqrt(found.rest + controls.rest)
        exact = np.where(abs(effect) > rounding, effect * np.inf, 0 * effect)
        stderr = np.where((stderr > 0) | (df >= _FEWEST_TIES), stderr, np.nan)
        return effect, stderr, np.where(stderr == 0, exact, effect / stderr)


def make_agree(
    effect: np.ndarray, stderr: np.ndarray, statistic: np.ndarray, critical: np.ndarray
) -> None:
    """Change `stderr` so that its interval leaves out 0 exactly where the test rejects."""
    differs = np.flatnonzero((abs(effect) > critical * stderr) != (abs(statistic) > critical))
    stderr.flat[differs] = abs(effect.flat[differs]) / abs(statistic.flat[differs]).clip(1)
