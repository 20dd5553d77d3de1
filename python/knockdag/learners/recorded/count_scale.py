"""The scale on which counts obey linear equations: (fold ** power - 1) / power.

Rates multiply, which asks for logarithms, but the logarithm of a few counts is far from normal.
"""

from __future__ import annotations

import numpy as np

_ANSCOMBE = 2 / 3  # The power that the effects stage uses.
_LEAST_POWER = 0.01
_STANDS_OUT, _BEYOND_DOUBT = 3.0, 6.0  # Standard errors.
_LEAST_FOLD = 0.01  # What a count that vanishes is reported to fall to.
_SKEW_ALLOWED = 0.04  # A fall in the power, times the standard error, that moves z = 4 by 0.3.


def powers(poisson: np.ndarray, stderr: np.ndarray) -> np.ndarray:
    """For each count, the power for falls and that for rises.

    The least skewed is 2/3 for Poisson noise and 1/3 for gamma noise. Falls keep it, so that a
    count may vanish. Rises get as near to the logarithm as their precision allows.
    """
    plain = (1 + poisson) / 3
    rising = plain - _SKEW_ALLOWED / stderr.clip(1e-9)
    return np.column_stack([plain, rising.clip(_LEAST_POWER)])


def from_means(
    shift: np.ndarray,
    power: np.ndarray,
    poisson: np.ndarray,
    variance: np.ndarray,
    ratio: np.ndarray,
) -> np.ndarray:
    """Counts × units: observed shifts of the effects stage, with these sampling variances.

    The power of a few counts is biased downwards and leaps at zero, so each unit gets part of a
    count more, and the rest of the bias is taken off. That lengthens the upper tail, so a rise
    that stands out is no more standard errors than its deviance residual. Nor is it more than the
    unit's own rows support, whose variance is `ratio` times the usual: one of them may make it all.
    """
    bend = (1 - power[:, :1]) * variance
    added = bend * poisson[:, None]
    root = (1 + shift * _ANSCOMBE).clip(0)
    plain, stretch = root * np.sqrt(root), 1 + added
    # In single precision these take a seventh of the time, and a screen has a hundred million.
    fold = ((plain + added) / stretch).astype(np.float32).clip(1e-30)
    side = _side(fold > 1, power[:, None].astype(np.float32))
    shift = stretch * ((np.exp(side * np.log(fold)) - 1) / side) + bend / 2 / stretch
    least = _STANDS_OUT * np.sqrt(variance)
    count, _ = high = np.nonzero(shift > least)
    rise, share = plain[high].clip(1), poisson[count]
    own = np.log(rise) / np.sqrt((share / rise + 1 - share) * ratio[high])
    # A mean that one row makes has a relative variance of 1.
    own *= (1 - (1 - share) * variance[high] * ratio[high]).clip(0)
    own *= 1 + (own**2 / variance[high].clip(1e-100) / _BEYOND_DOUBT**2).clip(max=1e3) ** 2
    most = np.minimum(np.sqrt(_deviance(rise, share)), own)
    shift[high] = np.minimum(shift[high], np.maximum(most, least[high]))
    return shift


def _deviance(fold: np.ndarray, poisson: np.ndarray) -> np.ndarray:
    """That of a negative binomial, times the variance of a fold of 1."""
    poisson = poisson.clip(1e-4, 1 - 1e-4)
    spread = poisson + (1 - poisson) * fold
    return (2 / poisson * (fold * np.log(fold) - spread * np.log(spread) / (1 - poisson))).clip(0)


def from_effects(shift: np.ndarray, power: np.ndarray) -> np.ndarray:
    return _shift(_fold(shift, _ANSCOMBE), _side(shift > 0, power))


def to_effects(shift: np.ndarray, power: np.ndarray) -> np.ndarray:
    return _shift(_fold(shift, _side(shift > 0, power)), _ANSCOMBE)


def log_fold(shift: np.ndarray, power: np.ndarray) -> np.ndarray:
    power = _side(shift > 0, power).clip(_LEAST_POWER)
    return np.log((1 + shift * power).clip(_LEAST_FOLD**power)) / power


def _side(rises: np.ndarray, power: np.ndarray) -> np.ndarray:
    return np.where(rises, power[..., 1], power[..., 0])


def _fold(shift: np.ndarray, power: np.ndarray | float) -> np.ndarray:
    return (1 + shift * power).clip(0) ** (1 / power)


def _shift(fold: np.ndarray, power: np.ndarray | float) -> np.ndarray:
    return (fold**power - 1) / power
