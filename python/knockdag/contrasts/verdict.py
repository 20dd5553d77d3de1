"""The one test behind `direct`, in every learner."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from knockdag.support.normal import Z_95, z_for

# Where one thing is tested and not every pair, a response this strong raises a doubt.
DOUBT_Z = z_for(1e-3)
# A test that expects this |z| of an effect stays below DOUBT_Z in one case of twenty.
_POWERFUL_Z = DOUBT_Z + z_for(0.1)


def critical_z(alpha: float, ntests: float) -> float:
    """The |z| from which a response counts, so that any of the tests errs with chance `alpha`."""
    return z_for(alpha, ntests)


class PairVerdicts(NamedTuple):
    """One entry for each pair. A pair that is neither `direct` nor `absent` is undecided.

    `test` is the place of the deciding test among those given, or -1, and `z` is its score.
    """

    direct: np.ndarray
    absent: np.ndarray
    test: np.ndarray
    z: np.ndarray


def judge_pairs(
    npairs: int,
    pair: np.ndarray,
    z: np.ndarray,
    *,
    alpha: float,
    ntests: float,
    expected_z: np.ndarray | None = None,
) -> PairVerdicts:
    """Decide `npairs` pairs from the tests of the contrasts that isolate them.

    Test k is on the pair `pair[k]`, and `z[k]` is NaN if it could not tell. `ntests` counts every
    pair that could have been put forward, not only those that were; a pair with several tests
    shares its level among them. `expected_z` is the |z| that each test would give for an effect of
    the usual size. A pair is absent if no test raises a doubt, and the most powerful one had the
    power to and shows no response at all: the effect may be smaller than was expected.

    >>> verdicts = judge_pairs(2, np.array([0, 1]), np.array([3.5, 6.0]), alpha=0.05, ntests=9900)
    >>> verdicts.direct.tolist()
    [False, True]
    """
    told = np.flatnonzero(~np.isnan(z))
    strength, pair = abs(z[told]), pair[told]
    power = np.zeros(len(told)) if expected_z is None else np.nan_to_num(abs(expected_z[told]))
    counts, of_pair = np.unique(np.bincount(pair, minlength=npairs), return_inverse=True)
    level = np.array([critical_z(alpha, ntests * max(count, 1)) for count in counts])[of_pair]
    doubtful = strength >= np.minimum(DOUBT_Z, level[pair])
    # The clearest response decides or, failing any, the most powerful test.
    order = np.lexsort((strength, np.where(doubtful, 0, power), doubtful, pair))
    best = order[np.diff(pair[order], append=npairs) > 0]

    direct, absent = np.zeros((2, npairs), dtype=bool)
    test, score = np.full(npairs, -1), np.full(npairs, np.nan)
    direct[pair[best]] = strength[best] >= level[pair[best]]
    absent[pair[best]] = (strength[best] < Z_95) & ~doubtful[best] & (power[best] >= _POWERFUL_Z)
    test[pair[best]], score[pair[best]] = told[best], z[told[best]]
    return PairVerdicts(direct, absent, test, score)


def arc_probability(prior: np.ndarray, z: np.ndarray, usual_z: float) -> np.ndarray:
    """The chance of an arc after an isolating test, which leaves `prior` as it is if `z` is NaN.

    The scores of arcs are taken to be normal about zero, with a typical size of `usual_z`.
    """
    variance = 1 + usual_z**2
    evidence = np.nan_to_num(z * z * (1 - 1 / variance) - np.log(variance)) / 2
    return special.expit(special.logit(prior) + evidence)


def effect_per_unit(
    change: np.ndarray, stderr: np.ndarray, step: np.ndarray, step_stderr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A target's change of mean over its source's step, and the standard error of that ratio.

    The error never comes from a z-score, which may be that of a change in spread or shape.
    """
    step = np.where(step != 0, step, np.nan)
    effect = change / step
    return effect, np.hypot(stderr, effect * step_stderr) / abs(step)
