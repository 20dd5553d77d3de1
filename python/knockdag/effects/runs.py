"""The variance between wells, guides and runs, beyond what their rows explain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

_SURE = 3.0  # Standard errors by which an excess must stand out.
_LIKELY = 2.0  # Enough where a variance has doubled, since to miss that costs more than to err.
_MOST_INDEPENDENT = 200  # Columns vary together, so more of them are worth no more than these.
FEWEST_REGIMES = 8
_FEWEST_TARGETS = 6
_MANY_COLUMNS = 50  # Too many for most perturbations to change most of them.
_QUIET = 0.25
_LOUD = 2.0  # Times what chance allows, since the run variance itself differs between columns.
_FEW_COLUMNS = 20  # With fewer, a handful of loud ones decide which the quietest quarter are.
_BY_SMALL_EFFECTS = 1.15  # The inflation that effects too small to see give in a dense graph.
_DRAWS = 400
_TRIM = 2.5
_TRIMMED_VARIANCE = special.chdtr(3, _TRIM**2) / special.chdtr(1, _TRIM**2)


def run_variance(means: np.ndarray, variances: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Each column's variance between runs, from runs that repeat a regime.

    `means` and their sampling `variances` are runs × columns, and runs with the same entry in
    `sets` repeat one regime. It is 0 unless the columns, taken together, clearly show some.
    """
    known = np.isfinite(means) & (variances > 0) & np.isfinite(variances)
    weights = np.divide(1, variances, out=np.zeros(means.shape), where=known)
    means = np.where(known, means, 0)
    squares, df, mass = np.zeros((3, means.shape[1]))
    labels, sizes = np.unique(sets, return_counts=True)
    for label in labels[sizes > 1]:
        weight, mean = weights[sets == label], means[sets == label]
        total = weight.sum(axis=0).clip(1e-300)
        squares += (weight * (mean - (weight * mean).sum(axis=0) / total) ** 2).sum(axis=0)
        df += ((weight > 0).sum(axis=0) - 1).clip(0)
        mass += total - (weight * (weight / total)).sum(axis=0)
    result, some = np.zeros(len(df)), np.flatnonzero(df)
    if not some.size:
        return result
    squares, df = squares[some], df[some]
    level = float(np.median(squares / special.chdtri(df, 0.5)))
    tails = special.ndtri(special.chdtr(df, squares).clip(1e-4, 1 - 1e-4))
    if tails.mean() * np.sqrt(min(len(df), _MOST_INDEPENDENT)) > _SURE and level > 1:
        # DerSimonian and Laird's estimate, from the moderated inflation.
        result[some] = (_moderated(squares / df, df, level) - 1) * df / mass[some]
    return result


def _moderated(inflation: np.ndarray, df: np.ndarray | float, level: float) -> np.ndarray:
    """Each column's inflation, drawn towards `level` as far as chance explains the rest."""
    chance = special.polygamma(1, np.divide(df, 2))
    logs = np.log(inflation.clip(1e-3) / level)
    excess = max(float(np.mean(logs.clip(0) ** 2) * 2 - np.mean(chance)), 0.0)
    prior_df = 2 / max(excess, 0.02)
    return np.maximum((prior_df * level + df * inflation) / (prior_df + df), (1 + level) / 2)


def null_variance(deviations: np.ndarray) -> np.ndarray:
    """Each column's variance about 0, from its values that are not effects. NaN is left out.

    Small effects hide among the null values. They are taken to be as dense there as just beyond.
    """
    squares = np.square(deviations.T, order="C")
    squares.sort()
    columns, totals = np.arange(len(squares)), squares.cumsum(axis=1)
    count = _count_up_to(squares, np.finfo(float).max)
    variance = squares[columns, (count - 1).clip(0) * 2 // 5] / special.chdtri(1, 0.6)
    for _ in range(5):
        inside = _count_up_to(squares, _TRIM**2 * variance).clip(1)
        beyond = _count_up_to(squares, 4 * _TRIM**2 * variance) - inside
        hidden = (beyond - inside * special.chdtrc(1, _TRIM**2)).clip(0, inside / 8)
        total = totals[columns, inside - 1]
        total = np.maximum(total - hidden * _TRIM**2 / 3 * variance, total * 0.6)
        variance = total / (inside - hidden) / _TRIMMED_VARIANCE
    return variance


def _count_up_to(ordered: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """A binary search of all the rows at once."""
    nrows, width = ordered.shape
    count, before = np.zeros(nrows, np.intp), np.arange(nrows) * width - 1
    for power in reversed(range(width.bit_length())):
        further = np.minimum(count + (1 << power), width)
        np.copyto(count, further, where=ordered.take(before + further) <= limit)
    return count


def _centred(z: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Less the mean of those that look null, which is the control's error."""
    null = z * z <= _TRIM**2 * variance
    return z - np.where(null, z, 0).sum(axis=0) / null.sum(axis=0).clip(1)


class _Spread(NamedTuple):
    """Null variances as `found` in each column, and as they come out by `chance`."""

    found: np.ndarray
    chance: np.ndarray

    def level(self, columns: np.ndarray | slice = slice(None), quantile: float = _QUIET) -> float:
        found = np.nan_to_num(self.found[columns], nan=1.0)
        return float(np.quantile(found, quantile) / np.quantile(self.chance, quantile))

    def without_loud(self) -> _Spread:
        """Less the columns too loud to share the quiet ones' level: most of their effects are real.

        With them, the quietest quarter of all columns is more than a quarter of the null ones.
        """
        loud = self.found > _LOUD * self.level() * np.quantile(self.chance, 0.99)
        return _Spread(self.found[~loud], self.chance)

    @property
    def bound(self) -> float:
        """The level that chance and small effects do not pass. 1.36 is for a quartile's error."""
        error = 1.36 * np.log(self.chance).std() / np.sqrt(min(len(self.found), _MOST_INDEPENDENT))
        return max(min(np.exp(_SURE * error), 2), np.exp(_LIKELY * error), _BY_SMALL_EFFECTS)


def from_null_effects(
    z: np.ndarray, shared: np.ndarray, df: float, targeted: np.ndarray, most: float
) -> np.ndarray:
    """The factor by which each column's null z-scores vary more than they should.

    `z` is units × columns, and `shared` the share of each unit's variance that is the control's.
    A node early in the causal order has few real effects however dense the graph, so the quiet
    columns decide. They need not include such a node unless they are `targeted`; without their
    support, an inflation among few columns, or above `most`, is taken for real effects.
    """
    # The same estimates on pure noise give their bias and error. The draws are only a quadrature.
    draws = np.random.default_rng(0)
    noise = np.sqrt(1 - shared)[:, None] * draws.standard_normal((len(z), _DRAWS))
    noise += np.sqrt(shared)[:, None] * special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    noise *= np.sqrt(df / draws.chisquare(df, _DRAWS))
    from_control = _Spread(null_variance(z), null_variance(noise))
    among_units = _Spread(*map(null_variance, map(_centred, (z, noise), from_control)))

    # The control's own error can be one and the same in all columns; it is no run effect.
    share = float(np.median(shared))
    allowed = from_control.bound * (1 + share * (_SURE**2 - 1))
    # Among more columns the loud ones stay: a run effect, too, is far larger in some.
    quiet = among_units.without_loud() if z.shape[1] < _FEW_COLUMNS else among_units
    shown = quiet.level() > quiet.bound or from_control.level() > allowed
    level = from_control.level()
    if level < allowed:
        beyond = (among_units.level() - 1) * (1 - share)
        level = float(np.clip(level, 1 + beyond, 1 + 2 * beyond))
    supported = targeted.sum() >= _FEWEST_TARGETS and from_control.level(targeted) > level / 4
    if not shown or not (supported or (level < most and z.shape[1] >= _MANY_COLUMNS)):
        return np.ones(z.shape[1])
    # Loud columns are believed only as far as the quieter half differ among themselves.
    low, middle = (from_control.level(quantile=quantile) for quantile in (0.1, 0.5))
    reach = (2 * max(middle / max(low, 1), 1) ** 3) ** np.clip(
        3 * (level / from_control.bound - 1), 0, 1
    )
    inflation = np.minimum(from_control.found / np.median(from_control.chance), level * reach)
    return _moderated(inflation, 2 / np.log(from_control.chance).var(), level)
