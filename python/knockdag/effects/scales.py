"""Which columns are counts, and which are skewed enough to need their logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knockdag.effects.depth import Depth
from knockdag.effects.passes import Survey

_LEAST_DISPERSION = 0.7  # Counts vary at least as much as Poisson's, give or take chance.
_CLEAR_DEPTH = 0.9
_SMALL = 30
_FEWEST_TIES = 12  # Counts are not this often the same by chance.
_MANY_COLUMNS = 100
LEAST_SKEW = 0.4
_CLEAR_GAIN = 8.0  # In log likelihood.


def possible_counts(survey: Survey, allowed: np.ndarray, *, declared: bool) -> np.ndarray:
    """The columns that stand or fall together: whole numbers, or else all that are not negative."""
    positive = allowed & (survey.least > 0) & np.isfinite(survey.cubes)
    constant = (survey.least == survey.greatest) & (survey.nonzero == survey.known)
    positive &= ~(constant & (survey.known >= _FEWEST_TIES))
    varying, whole = positive & (survey.variance > 0), positive & (survey.fractional == 0)
    return whole if 2 * (whole & varying).sum() >= varying.sum() and not declared else positive


def vary_enough(survey: Survey) -> bool:
    """Whether these columns vary as much as counts must."""
    survey = survey.of(np.flatnonzero(survey.variance > 0))
    if not len(survey.known):
        return False
    # Logarithms of counts vary as counts do where they are small, so the abundant ones have a say.
    abundant = survey.mean >= np.quantile(survey.mean, 0.9)
    dispersion = survey.variance / survey.mean
    return bool(min(np.median(dispersion), np.median(dispersion[abundant])) >= _LEAST_DISPERSION)


def are_counts(survey: Survey, depth: Depth) -> bool:
    """Whether columns that vary enough are counts, and not measurements that were rounded."""
    survey = survey.of(np.flatnonzero(survey.variance > 0))
    mean, variance = survey.mean, survey.variance
    if depth.reliability > _CLEAR_DEPTH:
        return True
    dispersion, whole = variance / mean, not survey.fractional.any()
    if len(mean) >= _MANY_COLUMNS and np.ptp(np.log10(np.quantile(mean, [0.1, 0.9]))) > 1:
        # Over a transcriptome, the variance of counts follows their mean.
        follows = np.corrcoef(np.log(mean), np.log(variance))[0, 1] > 0.9
        if whole and follows:
            return True
    # Without a depth, the noise of counting must show: in small numbers or Poisson's variance.
    low, usual, high = np.quantile(dispersion, [0.1, 0.5, 0.9])
    near_poisson = usual < 3 and (whole or (high < 3 * low and len(mean) >= _MANY_COLUMNS / 5))
    small = whole and np.median(mean) < _SMALL
    if not near_poisson and not small and np.median(survey.nonzero / survey.known) > 0.95:
        return False
    cubes = survey.cubes / survey.known - mean * (3 * variance + mean**2)
    skewness, least = np.median(cubes / variance**1.5), np.median(np.sqrt(variance) / mean) / 2
    chance = 4 * np.sqrt(6 / np.median(survey.known) / len(mean))
    return bool(skewness > (least - chance if whole and usual < 1.5 else max(least, chance)))


class LogEvidence(NamedTuple):
    """`gain` is the log likelihood that logarithms add to each row, under normal errors.

    `log_reach` is the greatest residual of the logarithms, in standard deviations.
    """

    df: float
    gain: float = 0.0
    skew: float = 0.0
    log_skew: float = 0.0
    log_kurtosis: float = np.inf
    log_reach: float = np.inf

    @property
    def is_symmetric(self) -> bool:
        """Noise that is skewed but adds up stays skewed as logarithms."""
        return bool(abs(self.log_skew) < max(self.skew / 4, 2 * np.sqrt(6 / max(self.df, 1))))

    @property
    def is_clear(self) -> bool:
        return self.is_symmetric and self.skew > LEAST_SKEW and self.gain * self.df > _CLEAR_GAIN


def log_evidence(values: np.ndarray, logs: np.ndarray, strata: np.ndarray) -> LogEvidence:
    """From positive values without their outliers, and their logarithms."""
    strata = strata.astype(np.intp)
    sizes = np.bincount(strata).clip(1)
    df, third_df = float((sizes - 1).sum()), max(((sizes - 1) * (1 - 2 / sizes)).sum(), 1)
    if df < 2:
        return LogEvidence(df)
    nrows = sizes[sizes > 1].sum()
    typical = np.exp(np.bincount(strata, logs)[sizes > 1].sum() / nrows)
    variances, skews = [], []
    for scaled in (values / typical, logs):
        residuals = scaled - (np.bincount(strata, scaled) / sizes).take(strata)
        squares = residuals * residuals
        variances.append(max(squares.sum() / df, 1e-200))
        skews.append(squares @ residuals / third_df / variances[-1] ** 1.5)
    squares /= variances[1] * df / nrows
    gain = np.log(variances[0] / variances[1]) / 2
    kurtosis, reach = float(squares @ squares / nrows), np.sqrt(squares.max())
    return LogEvidence(df, gain, skews[0], skews[1], kurtosis, reach)


def need_logs(evidence: Sequence[LogEvidence], npositive: int) -> np.ndarray:
    """Which of some skewed columns, among this many positive ones, are symmetric as logarithms.

    Where most columns need logarithms, those in doubt get them too, since one instrument measured
    them all.
    """
    df, gain, skew = np.array(evidence).reshape(-1, len(LogEvidence._fields)).T[:3]
    leaning = sum(one.is_symmetric and one.gain > 0 for one in evidence)
    if 2 * leaning > npositive and np.median(skew) > LEAST_SKEW and gain @ df > _CLEAR_GAIN:
        return gain * df > -3
    return np.array([one.is_clear for one in evidence], dtype=bool)
